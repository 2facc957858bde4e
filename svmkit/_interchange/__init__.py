"""Fitted models to and from other libraries and their files."""
