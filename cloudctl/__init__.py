"""Keeps Kubernetes Nodes and their EC2 instances in step."""

__version__ = "0.3.0"
