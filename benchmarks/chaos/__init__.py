"""Two daemons under a seeded schedule of faults. See docs/internals/chaos.md."""
