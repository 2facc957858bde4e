"""Samples as the compiled loops read them: their layout, and as the design of a linear model."""
