"""Measures the daemon as a process. docs/internals/performance.md has the method."""
