"""The orchestrator's side of the workers: starting them, and calling them with arrays."""
