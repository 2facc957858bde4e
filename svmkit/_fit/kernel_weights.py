"""What earlier SVMs tell of the best kernel weights.

With weights w >= 0 whose lp norm is 1, the dual of the SVM on sum(w[m] * K[m]) is

    D(w, beta) = gain(beta) - w @ q(beta) / 2,  where q(beta)[m] = beta' K[m] beta,

and the best w minimises its maximum over beta. Which beta are feasible does not depend on w. So the
convex hull of earlier solutions gives a small problem of the same form, whose value is a lower
bound and whose weights are the next to try (simplicial decomposition).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from svmkit._typing import Floats

# Solutions, beyond which those that the bound does not use are forgotten. Each is as large as a
# model's coefficients on all samples.
_MOST_SOLUTIONS = 30
_ROUND_NORM = 1.5  # from which the hull's own best weights are as good a step
_LEAST_CENTRE = 1e-6  # a weight from which one step can come back
_SLSQP = {"ftol": 1e-14, "maxiter": 300}


def best_response(squares: Floats, norm: float) -> Floats:
    """Return the weights of this lp norm 1 that have the largest product with `squares`."""
    if not squares.max() > 0:
        squares = np.ones_like(squares)
    if norm == 1:
        return np.eye(len(squares))[squares.argmax()]
    weights = (np.maximum(squares, 0) / squares.max()) ** (1 / (norm - 1))
    return weights / np.linalg.norm(weights, norm)


def _on_simplex(point: Floats) -> Floats:
    """Return the nearest weights that sum to 1."""
    descending = np.sort(point - point.max())[::-1]
    levels = (descending.cumsum() - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - point.max() - levels[descending > levels][-1], 0)


class Hull:
    """The convex hull of zero and some dual solutions."""

    def __init__(self, n_kernels: int, norm: float) -> None:
        self.norm = norm
        self.solutions: list[Floats] = []
        self.lower_bound = 0.0
        self._gains = np.empty(0)
        self._products = np.empty((n_kernels, 0, 0))  # beta_s' K[m] beta_t
        self._shares = np.empty(0)  # of the solutions in the last bound

    def add(self, beta: Floats, gain: float, products: Floats) -> None:
        """`products`, (n_kernels, n_solutions + 1), are beta's with the others and with itself."""
        self.solutions.append(beta)
        self._gains = np.append(self._gains, gain)
        self._products = np.pad(self._products, ((0, 0), (0, 1), (0, 1)))
        self._products[:, -1] = self._products[:, :, -1] = products
        if len(self.solutions) > _MOST_SOLUTIONS:
            least = int(self._shares.argmin())
            del self.solutions[least]
            self._gains = np.delete(self._gains, least)
            self._products = np.delete(np.delete(self._products, least, 1), least, 2)

    def first_stiffness(self, weights: Floats) -> float:
        """Return one that suits the first solution, which is for these weights."""
        if self.norm > 1:
            return max(0, _ROUND_NORM - self.norm)
        return float(weights @ self._products[:, 0, 0] / (4 * weights @ weights * self._gains[0]))

    def weights_near(self, centre: Floats, stiffness: float) -> Floats:
        """Return the best weights for the hull that stay near `centre`, as `stiffness` asks.

        Under a norm near 1, they would otherwise jump between corners.
        """
        if self.norm == 1:
            return self._on_the_simplex(centre, stiffness * self._gains.max())
        # A rounder ball, which lies within that of the norm and touches it at the centre.
        power = self.norm + stiffness
        scales = np.maximum(centre, _LEAST_CENTRE) ** (stiffness / power)
        weights = self._maximise(
            lambda squares: (scales * best_response(scales * squares, power), 0)
        )
        return weights / np.linalg.norm(weights, self.norm)

    def _on_the_simplex(self, centre: Floats, stiffness: float) -> Floats:
        """A cost of stiffness * |weights - centre|^2 / 2 lets weights become exactly zero."""

        def respond(squares: Floats) -> tuple[Floats, float]:
            weights = _on_simplex(centre + squares / (2 * stiffness))
            return weights, stiffness / 2 * float(np.square(weights - centre).sum())

        return self._maximise(respond)

    def _maximise(self, respond: Callable[[Floats], tuple[Floats, float]]) -> Floats:
        """Raise the bound. `respond` gives the minimiser of D plus a cost, and the cost."""
        unit = self._gains.max()
        n = len(self._gains)

        def negated(shares: Floats) -> tuple[float, Floats]:
            halves = self._products @ shares
            squares = halves @ shares
            weights, cost = respond(squares)
            value = weights @ squares / 2 - self._gains @ shares - cost
            return value / unit, (weights @ halves - self._gains) / unit

        shares = optimize.minimize(
            negated,
            np.eye(n)[-1],
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * n,
            constraints={
                "type": "ineq",
                "fun": lambda s: 1 - s.sum(),
                "jac": lambda s: -np.ones(n),
            },
            options=_SLSQP,
        ).x.clip(0)
        # Any shares give a bound, however SLSQP has ended.
        self._shares = shares = shares / max(1, shares.sum())
        squares = self._products @ shares @ shares
        bound = self._gains @ shares - best_response(squares, self.norm) @ squares / 2
        self.lower_bound = max(self.lower_bound, float(bound))
        return respond(squares)[0]
