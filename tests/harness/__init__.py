"""What the end-to-end tests and the benchmarks share: an isolated machine, and servers on its loopback."""
