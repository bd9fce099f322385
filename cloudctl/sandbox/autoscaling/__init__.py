"""Auto Scaling, of which moto lacks too much.

`service` holds what is true and moves members between states, and each `group` keeps its size.
`reads` and `writes` answer the calls.
"""

from cloudctl.sandbox.autoscaling.group import StoredGroup, StoredOverride
from cloudctl.sandbox.autoscaling.hooks import LifecycleAction
from cloudctl.sandbox.autoscaling.service import AutoScalingService

__all__ = ["AutoScalingService", "LifecycleAction", "StoredGroup", "StoredOverride"]
