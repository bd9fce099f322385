"""What the read-only commands find out. They print it in `cli`.

`reading` opens the cluster and AWS behind a closed gate. `plan`, `explain` and `coverage` then preview the
daemon's own controllers, so they cannot disagree with it. `status` and `history` read what it has stored.
"""
