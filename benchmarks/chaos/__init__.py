"""Two daemons under a seeded schedule of faults, held to four invariants. See docs/internals/chaos.md."""
