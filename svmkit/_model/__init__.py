"""Fitted models as plain arrays, and the way from their margins to labels and probabilities."""
