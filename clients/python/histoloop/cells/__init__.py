"""Nuclei, the loop in which people correct them, and results for patients."""
