"""What outlives a leader: ConfigMaps that cloudctl creates itself, and that no Helm release or sync owns.

`documents` reads and writes versioned JSON. `pause`, `status` and `history` each declare their documents.
The daemon reaches them through `store`, and a command finds them through `discovery`.
"""
