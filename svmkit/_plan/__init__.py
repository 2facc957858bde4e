"""The tuning policy: pure functions from costs and sizes to a way of solving.

Cycle counts are rough, and only ever compared.
"""
