"""Solvers for linear models: minimise penalty(w) + the sum over rows of loss(w . x).

A loss, a penalty and a design (the storage) are separate pieces, and each solver takes any three.
"""
