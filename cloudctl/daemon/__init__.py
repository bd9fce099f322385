"""The process: its clients, its leader election, and what it runs while it leads.

`process` lives as long as the pod. While it holds the Lease it runs a `term`, which builds the controllers
from `connections`. Beside them run the `brake`, which stops writes during a pause, and the `publisher`.
"""
