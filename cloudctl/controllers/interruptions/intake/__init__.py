"""From the queue to a record on the Node. It has a worker of its own, so that no drain delays a cordon.

`receiving` polls SQS, `messages` decodes, and `sorter` puts each notice in the `inbox`. There it stays, and
its message in the queue, until `plan` has given it a fate.
"""
