"""What the benchmarks and the tests add to the sandbox."""
