"""Lifecycle hooks: `plan` decides when one is completed, and `heartbeats` and `completions` make the calls.

Each of those two has a timer of its own, so that no drain delays a heartbeat, and a silent Auto Scaling no
eviction. `left` tells of the hooks that are not ours.
"""
