"""Deletes Nodes whose instance is gone, and taints those whose instance is stopped.

`reader` gathers the evidence, and `plan` holds it against the guards, in their order. A deletion on "not
found" also needs repeated answers (`memory`) and room under the `cap`. `foreign_scan` finds the Nodes of
other accounts while they are Ready, so that they are not taken for gone later.
"""
