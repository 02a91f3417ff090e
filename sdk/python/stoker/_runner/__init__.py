"""The program in a sandbox. docs/runner-protocol.md is its contract with the keeper."""
