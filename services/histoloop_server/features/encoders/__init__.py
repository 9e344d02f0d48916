"""Encoders: from a name to a stored bundle, and from a bundle to embeddings."""
