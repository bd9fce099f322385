"""Drains a Node before AWS takes its instance.

`reading` receives messages, `messages` turns them into notices, and `intake` decides which become a `record`
and a cordon on a Node. From that record alone, `plan` and `batch` decide the drain and when to complete its
`hooks`. `steps` makes the writes.
"""
