"""The public estimators: each checks its input, calls a function of `_fit`, and shows the model.

Code outside this package reaches a fitted estimator only through `access.py`.
"""
