"""Stubs generated from protos/histoloop/v1 by `make protos`."""
