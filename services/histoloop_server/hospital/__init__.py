"""Joins a frozen model to a PACS and a LIS, through the public API alone."""
