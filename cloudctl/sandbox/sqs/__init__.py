"""Standard SQS queues: SQS's rules and its duplicates, over moto."""

from cloudctl.sandbox.sqs.queue import Queue
from cloudctl.sandbox.sqs.service import SqsService

__all__ = ["Queue", "SqsService"]
