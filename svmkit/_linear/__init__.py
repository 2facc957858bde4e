"""Solvers for linear models: minimise penalty(w) + the sum over samples of loss(w . x).

A loss, a penalty and a design (the storage) are separate pieces. `_plan/linear.py` says what each
route needs of them, and chooses the routes.

Throughout, the weights `w` have the shape (n_outputs, width), with the intercepts last. The outputs
`z = w @ X'`, the duals `beta` and the loss's `curvature` have the shape (n_outputs, n_samples). The
`correlation`, `beta @ X` plus the linear term, has the shape of w. It is minus the gradient of all
but the penalty.
"""
