"""Drains Nodes, for retirement and for interruptions.

A controller sets the `cordon` itself, and then hands the Node to the one `drainer` with a `policy`. The
Drainer gathers the Node's `progress` from a `pod_watch` and from the `lookups`, and `steps` decides from that
which pods go next. Each `node_drain` offers its calls to the one `call_queue`.
`protection` says what must not be evicted unasked.
"""
