"""Keeps tags right on instances, and on the volumes and interfaces that die with them.

`intent` is what the config and the Nodes ask for, `reader` adds what EC2 holds, and `plan` is the difference.
`cloudctl.tags` writes it. `orphans` has what no Node leads to.
"""
