"""A local AWS endpoint: EC2's rules and switchable faults, over moto."""

from cloudctl.sandbox.ec2.calls import DropCall, RecordedCall
from cloudctl.sandbox.ec2.faults import Faults
from cloudctl.sandbox.ec2.server import Ec2Server

__all__ = ["DropCall", "Ec2Server", "Faults", "RecordedCall"]
