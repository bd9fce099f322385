"""Tells people, through webhooks, what the history records and when a problem begins or ends.

`problems` and `rolls` decide what is worth telling, and `told` keeps that for the next leader.
Each webhook's `outbox` makes digests, which `messages` words and `webhook` posts.
"""
