"""Runs the loop on images whose classes are known, to compare strategies."""
