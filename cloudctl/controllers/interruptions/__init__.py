"""Drains a Node before AWS takes its instance.

`intake` turns the queue's messages into a `record` and a cordon on a Node. From that record alone, `plan`
decides what the Drainer is asked for, when the Node is released and how its interruption has ended. `hooks`
prolongs and completes our lifecycle hooks. `instances` and `membership` ask AWS, and `writer` writes.
"""
