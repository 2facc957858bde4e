"""How a relevance vector machine grows, and how its size is validated.

The evidence has many local maxima, so unlike the other plans this one has a say in the model.
"""

import math

# Kernel values in a band of rows: 2 MB stay in a cache, and the most is what may pass between two
# looks at the clock.
_BAND_VALUES = 1 << 18
_MOST_BAND_VALUES = 1 << 24
# Kernel rows in a band. Fewer would leave BLAS waiting for memory.
_LEAST_BAND_ROWS = 128
#: Operations of a product, between two looks at the clock.
OPERATIONS_PER_CALL = 4e9

# Basis functions that join a pool, at least: enough to repay the pass that chose them.
_NEWCOMERS = 192
#: Samples, up to which all join the pool, since a pass to choose among them would save little.
ALL_JOIN_UP_TO = 2 * _NEWCOMERS
#: Steps between two exact posteriors. They start few, while the precisions still change much.
FIRST_STEPS = 8
MOST_STEPS = 256

#: Folds, each of whose models then sees most of the samples.
N_FOLDS = 5
# Held-out samples, which measure a standard deviation to about 2%.
_ENOUGH_HELD_OUT = 1000
#: Samples in a regression or a class. Holding one out must leave something to learn.
FEWEST_SAMPLES = 3
#: Copies of a sample, up to which they are held out together, or each would vouch for the others.
#: More are a sign of discrete data, where new samples will be copies too.
MOST_COPIES = 8

# The first limit on the vectors: a number, or a share of the samples. So few cannot overfit much.
_FIRST_VECTORS = 10
_FIRST_SHARE = 1 / 25
# The limit's factor from stage to stage: few stages, yet none far from the best size.
_GROWTH = 1.5
#: In nats of held-out loss. In a regression, another tenth of the samples must cut the error by 2%.
#: A classifier has no noise to lose, so it never runs on to interpolation, and pays less.
COST_OF_A_REGRESSION_VECTOR = 0.2
COST_OF_A_CLASSIFICATION_VECTOR = 0.05
#: In nats per sample, times the root of their number: a stage this far behind ends the search.
CLEARLY_WORSE = 0.7
#: In nats: what the two parameters of a calibration would gain by chance.
COST_OF_CALIBRATION = 1.0
# Samples in a problem, below which it is mostly Python, and threads would only queue for that.
_PARALLEL_FROM = 500


def side_by_side(n_samples: int, budget: float, is_thread_safe: bool) -> int:
    """Return how many problems of this size may run at once, each with its matrix held."""
    is_parallel = is_thread_safe and n_samples >= _PARALLEL_FROM
    return max(1, int(budget // (8 * n_samples**2))) if is_parallel else 1


def band_rows(n_samples: int) -> int:
    """Return how many kernel rows are read at a time."""
    cached = max(_LEAST_BAND_ROWS, _BAND_VALUES // n_samples)
    return min(cached, math.ceil(_MOST_BAND_VALUES / n_samples))


def best_newcomers(n_samples: int, n_used: int) -> int:
    """Return how many of the best functions join a pool. A larger model makes a pass cost more."""
    return max(_NEWCOMERS // 2, min(2 * n_used, n_samples // 8))


def folds_needed(n_samples: int) -> int:
    """Return how many of the folds hold out enough of these samples."""
    return min(N_FOLDS, math.ceil(N_FOLDS * _ENOUGH_HELD_OUT / n_samples))


def next_limit(most_vectors: int, n_samples: int) -> int:
    """Return the next stage's limit on the relevance vectors."""
    return math.ceil(max(_GROWTH * most_vectors, _FIRST_VECTORS, _FIRST_SHARE * n_samples))
