"""How a model is compressed. The figures are from `benchmarks/models.py`."""

# Vectors in the first round, the share that a round adds, and the most that it adds. Smaller steps
# choose better, and come closer to the fewest that meet a `tol`, but each reads all vectors.
_FIRST_ROUND = 16
_GROWTH = 0.3
_LARGEST_ROUND = 400
# The share where each round solves a system for each of more than so many pairs of classes.
_GROWTH_OF_MANY_PAIRS = 0.8
_MANY_PAIRS = 100
#: The share of its vectors beyond which a model is not worth compressing to a `tol`. The time grows
#: with the cube of their number.
MOST_KEPT = 0.5
# Candidates for each vector that joins, and at least: the largest residuals lie close together.
_CANDIDATES_PER_VECTOR = 4
_LEAST_CANDIDATES = 300
#: As a share of a vector's own kernel value, what is added to its pivot when its gain is judged.
#: Without it, near twins of the chosen vectors would look best.
PIVOT_FLOOR = 0.3
#: As a share of that floor, a pivot that is only rounding.
LEAST_PIVOT = 1e-10
#: How much lower the largest change after least squares may be than the projection's largest
#: residual, or than the last such fit suggests.
WORTH_FITTING = 2
# Samples in a least-squares fit for each coefficient, and at least. More lower its error by little.
_SAMPLES_PER_VECTOR = 10
_LEAST_SAMPLES = 3000
#: Samples of any class on which each pair is also fitted, and their weight. They keep its margin
#: in bounds where it does not decide, which probabilities and votes would notice.
OTHER_SAMPLES = 500
OTHERS_WEIGHT = 0.01
#: Times a kernel value of a vector with itself: the weight of the squared distance in feature
#: space, beside that of one sample's squared error.
DISTANCE_WEIGHT = 0.1
# Values in a chunk of margins or kernel values, which is 16 MB; and in the matrices of all chunks
# that are worked on at once.
_CHUNK_VALUES = 1 << 21
_WAVE_VALUES = 1 << 24


def rounds(n_vectors: int, n_pairs: int) -> list[int]:
    """Return the rising numbers of vectors to try."""
    growth = _GROWTH_OF_MANY_PAIRS if n_pairs > _MANY_PAIRS else _GROWTH
    sizes = [0]
    while sizes[-1] < n_vectors:
        step = min(max(_FIRST_ROUND, int(growth * sizes[-1])), _LARGEST_ROUND)
        sizes.append(min(sizes[-1] + step, n_vectors))
    return sizes[1:]


def candidates(n_joining: int) -> int:
    return max(_LEAST_CANDIDATES, _CANDIDATES_PER_VECTOR * n_joining)


def fitted_samples(n_vectors: int) -> int:
    return max(_LEAST_SAMPLES, _SAMPLES_PER_VECTOR * n_vectors)


def chunk_size(values_per_sample: int) -> int:
    return min(2000, max(16, _CHUNK_VALUES // max(1, values_per_sample)))


def chunks_at_once(n_vectors: int) -> int:
    return max(2, _WAVE_VALUES // max(1, n_vectors) ** 2)
