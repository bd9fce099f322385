"""Auto Scaling's termination hooks, which moto lacks."""

from cloudctl.sandbox.autoscaling.hooks import AutoScalingService, LifecycleAction

__all__ = ["AutoScalingService", "LifecycleAction"]
