"""How calls travel: channels, retries, error codes, tensors, and the start of an embedded server."""
