"""Orders from the LIS, and results for it."""
