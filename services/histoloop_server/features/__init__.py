"""The features service: images to patches, pixels and embeddings."""
