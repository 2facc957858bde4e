"""Factorisations of large dense matrices, in blocks on our own threads."""
