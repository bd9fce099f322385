"""Drains a Node and terminates its instance.

`triggers/` say that a Node is due, `blockers.py` says what makes it wait, and `phases/` give its next step.
All three are pure, and `plan.py` puts them together for one Node. `reader.py` reads their facts, `batch.py`
shares the slots among the Nodes, and `writer.py` makes the writes. `command/` is the operator's side.
"""
