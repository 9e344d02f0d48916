"""Torch modules. They need neither gRPC nor storage."""
