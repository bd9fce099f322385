"""Auto Scaling's members and termination hooks, which moto lacks."""

from cloudctl.sandbox.autoscaling.hooks import LifecycleAction
from cloudctl.sandbox.autoscaling.service import AutoScalingService

__all__ = ["AutoScalingService", "LifecycleAction"]
