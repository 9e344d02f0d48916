"""Slides in a PACS. The client fetches them, so its credentials never reach histoloop's servers."""
