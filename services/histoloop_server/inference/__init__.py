"""The inference service: fits Bayesian heads, and reduces their draws to scores."""
