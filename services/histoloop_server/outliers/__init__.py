"""The outliers service: everything about distance."""
