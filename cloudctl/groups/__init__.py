"""The cluster's Auto Scaling groups, read once for all who ask.

`reader` gives the groups. `launches` finds out what each would launch now and what its members were launched
with, and `outdated` is the pure rule that compares the two.
"""
