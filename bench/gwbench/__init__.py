"""The benchmark behind scripts/bench. docs/benchmark.md has the method."""
