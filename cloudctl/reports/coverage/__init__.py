"""Judges the inventory: by the tags that the config wants, or by the keys that finance requires.

`expected` is what the config asks of each resource, `verdicts` hold EC2's tags against that, `advice` says
what would close a gap, and `totals` add the verdicts up.
"""
