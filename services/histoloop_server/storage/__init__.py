"""The object store, and the arrays kept in it. Objects are immutable and keyed by their inputs."""
