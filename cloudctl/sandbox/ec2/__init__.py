"""A local AWS endpoint: EC2's rules and switchable faults, over moto or a fast stand-in."""

from cloudctl.sandbox.ec2.calls import Call, DropCall
from cloudctl.sandbox.ec2.faults import Faults
from cloudctl.sandbox.ec2.server import Ec2Server

__all__ = ["Call", "DropCall", "Ec2Server", "Faults"]
