"""Auto Scaling's termination hooks, which moto lacks."""

from cloudctl.sandbox.autoscaling.hooks import AutoScaling, Hook

__all__ = ["AutoScaling", "Hook"]
