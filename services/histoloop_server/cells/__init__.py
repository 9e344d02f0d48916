"""The cells service: nucleus detectors, and models of patients."""
