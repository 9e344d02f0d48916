"""Slides from scanners and the PACS, and results for the PACS."""
