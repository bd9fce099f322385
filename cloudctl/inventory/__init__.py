"""All that the cluster pays for in EC2, whether or not cloudctl would tag it.

`reader` finds it through the Nodes, the PersistentVolumes and the tags that name the cluster. `billed` has
what it finds, each resource with its owner. `coverage` judges all of it, and `fillOrphans` what has no owner.
"""
