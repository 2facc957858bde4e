"""The compiled and threaded passes over all variables or samples, beside plain NumPy."""

from contextvars import copy_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from svmkit import SVC
from svmkit._dual.selection import choose_working_set
from svmkit._qp.variables import Variables
from svmkit._threads import Workers, in_parts
from svmkit.kernels import RBF


def random_variables(n, split, n_levels, epsilon=0.0):
    """Variables in a box from -1 to 1, whose gradients take few values or many."""
    rng = np.random.default_rng(n)
    beta, gradient = rng.choice([-1, 0, 0.5, 1], n), rng.integers(n_levels, size=n) / n_levels
    return Variables.of(beta, gradient, -1, 1, np.arange(n), split, epsilon)


@given(st.integers(1, 900), st.floats(0, 1), st.sampled_from([0, 0.1]))
def test_gaps_and_distances(n, share, epsilon):
    split = max(1, int(share * n))
    variables = random_variables(n, split, 10**6, epsilon)
    beta, gradient = variables.table[:2]
    rises = np.where(beta < 1, gradient + np.where(beta < 0, epsilon, -epsilon), -np.inf)
    falls = np.where(beta > -1, gradient + np.where(beta > 0, -epsilon, epsilon), np.inf)
    wanted = np.concatenate(
        [
            np.minimum(fall.min(initial=np.inf) - rise, fall - rise.max(initial=-np.inf))
            for rise, fall in zip(np.split(rises, [split]), np.split(falls, [split]), strict=True)
        ]
    )
    assert_array_equal(variables.distances(), wanted)
    assert variables.gap() == max(0, -wanted.min())


@given(st.integers(2, 20_000), st.integers(2, 3000), st.sampled_from([1, 3, 10**9]))
def test_a_working_set_has_the_worst_violators_of_both_ends(n, size, n_levels):
    variables = random_variables(n, n, n_levels)
    chosen = choose_working_set(variables, size, np.arange(0))
    assert len(chosen) <= size
    assert (np.diff(chosen) > 0).all()
    for gains in variables.urgency():
        count = min(size // 2, np.count_nonzero(gains > -np.inf))
        assert_array_equal(np.sort(gains[chosen])[::-1][:count], np.sort(gains)[::-1][:count])


def test_a_working_set_keeps_its_free_variables():
    variables = random_variables(9000, 4000, 10**9)
    previous = np.arange(0, 9000, 50)
    free = previous[np.abs(variables.beta[previous]) < 1]
    assert set(free) <= set(choose_working_set(variables, 400, previous))


def test_a_pass_uses_the_threads_of_the_call_and_outlasts_them():
    with Workers(2) as workers:
        inherited = copy_context()
        parts = in_parts(lambda rows: np.arange(100)[rows], 100, 2**20)
        assert workers._pool
    assert len(parts) > 1
    assert_array_equal(np.concatenate(parts), np.arange(100))
    assert sum(inherited.run(in_parts, lambda rows: rows.stop - rows.start, 100, 2**20)) == 100


@pytest.mark.parametrize("density", [0.1, 1])
def test_input_of_several_parts_is_read_whole(density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 1000)) * (rng.random((1200, 1000)) < density)
    model = SVC(n_jobs=2).fit(X, X[:, 0] + X[:, 1] > 0)
    assert_array_equal(model.support_vectors_, X[model.support_])
    K = RBF(1 / (1000 * X.var()))(X[-9:], model.support_vectors_)
    assert_allclose(model.decision_function(X[-9:]), K @ model.dual_coef_[0] + model.intercept_)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X, np.arange(1200) % 2)
