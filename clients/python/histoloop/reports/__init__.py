"""Evaluations, advice and model cards in words, for a terminal, a file or the page."""
