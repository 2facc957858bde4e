"""Sparse Bayesian learning, for relevance vector machines."""
