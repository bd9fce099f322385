"""Standard SQS queues: SQS's rules and its duplicates, over moto or a fast store."""

from cloudctl.sandbox.sqs.queue import Queue
from cloudctl.sandbox.sqs.service import Sqs

__all__ = ["Queue", "Sqs"]
