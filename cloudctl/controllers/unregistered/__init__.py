"""Reports the cluster's instances that have no Node, and in the listed groups ends those that never joined.

`reader` gathers the evidence, and `plan` holds it against the guards, in their order. `witness` knows whether
an instance has ever had a Node, and `streaks` is the stored cap. `terminator` reads it all again, and calls.
"""
