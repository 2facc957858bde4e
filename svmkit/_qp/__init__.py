"""The quadratic programme that the solvers share: its variables, and exact steps on them."""
