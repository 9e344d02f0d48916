"""The orchestrator: the public API, and the only user of the database."""
