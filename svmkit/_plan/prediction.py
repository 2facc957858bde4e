"""How new samples are evaluated, how many at a time, and when a linear kernel is summed."""

from typing import NamedTuple

from svmkit._plan.storage import FLOAT64_SLOWDOWN, KernelCosts, Origin
from svmkit._plan.tiles import cycles_per_value

#: For one thread's margins and copy of the samples.
CHUNK_BYTES = 16 << 20
_MOST_SAMPLES = 8192  # in a chunk of kernel values, past which Python takes no share of its time
_BYTES_PER_MARGIN = 32  # with the arrays that a scheme makes from it
_CYCLES_PER_MARGIN = 15  # to make those, and to check a float32 label
# Kernel values in a chunk, and samples in it, from which float32 repays the check of its labels.
# That check begins with two passes over the coefficients.
_FLOAT32_FROM_VALUES = 100_000
_FLOAT32_FROM_SAMPLES = 16
#: Samples, up to which the coefficients are read in place. For more, they are packed for GEMM.
FEW_SAMPLES = 8
# A few samples leave most lanes of a tile empty, so the vectors take their place: from this many,
# which repay the second matrix, and up to this many cycles per value, past which packing is slower.
_TRANSPOSED_FROM_VECTORS = 500
_TRANSPOSED_UP_TO_CYCLES = 6
_BRIEF_CYCLES = 2e6  # of one sample, which then ends about when a second thread would have started
# Multiplications, up to which OpenBLAS does not pack a product's operands; and the fewest samples
# that are worth a call of their own.
_UNPACKED_GEMM = 1_000_000
_LEAST_GEMM_SAMPLES = 32
# Multiplications: the least worth starting a thread for, and as many as take the time of reading a
# weight from memory.
_LEAST_GEMM_PART = 12_000_000
_READ_AS_MULTIPLICATIONS = 4
# Each part packs the whole of the other side again. So it has at least this many samples or models,
# and all chunks together are cut into at most this many parts.
_LEAST_GEMM_SIDE = 200
_MOST_GEMM_PARTS = 8
#: The share of nonzeros from which sparse weights are multiplied as dense, in thrice the memory.
DENSE_FROM_SHARE = 0.25
# Weights, up to which reading them all takes less time than Python needs to set up a kernel matrix.
_FEW_WEIGHTS = 1 << 17
# How many times the numbers in the model its sparse weights may be. A sample reads only those of
# its own features, so they are quicker even then.
_MOST_SPARSE_GROWTH = 4


def linear_chunk(n_models: int, stored_features: int) -> int:
    per_sample = _BYTES_PER_MARGIN * n_models + 8 * stored_features
    return max(16, CHUNK_BYTES // max(per_sample, 1))


def gemm_parts(
    n_samples: int, n_features: int, n_models: int, n_chunks: int
) -> list[tuple[slice, slice]]:
    """Return the samples and the models in each thread's part of one chunk's dense product."""
    whole = slice(None)
    longer = max(n_samples, n_models)
    work = max(n_samples, _READ_AS_MULTIPLICATIONS) * n_features * n_models
    n_parts = min(work // _LEAST_GEMM_PART, longer // _LEAST_GEMM_SIDE)
    n_parts = min(n_parts, _MOST_GEMM_PARTS // n_chunks)
    if n_parts < 2:
        return [(whole, whole)]
    n_parts = 1 << (n_parts.bit_length() - 1)  # which shares out evenly on most computers
    parts = [slice(longer * i // n_parts, longer * (i + 1) // n_parts) for i in range(n_parts)]
    return [(part, whole) if n_samples >= n_models else (whole, part) for part in parts]


def gemm_samples(n_weights: int) -> int:
    """Return the dense samples in one product. With few models, packing would be most of it."""
    fitting = _UNPACKED_GEMM // max(n_weights, 1)
    return fitting if fitting >= _LEAST_GEMM_SAMPLES else CHUNK_BYTES


class ModelSizes(NamedTuple):
    """Those of a kernel expansion."""

    n_models: int
    n_vectors: int
    dense_features: int

    @property
    def is_mostly_margins(self) -> bool:
        """Whether a sample's margins take longer than its kernel values, as with many classes."""
        cycles = FLOAT64_SLOWDOWN * cycles_per_value(self.dense_features, False, True)
        return _CYCLES_PER_MARGIN * self.n_models > cycles * self.n_vectors

    @property
    def chunk(self) -> int:
        """The samples at a time. Kernel values need enough to fill a tile, whatever the memory."""
        per_sample = _BYTES_PER_MARGIN * self.n_models + 8 * self.dense_features
        fitting = CHUNK_BYTES // max(per_sample, 1)
        if fitting >= _LEAST_GEMM_SAMPLES:
            return min(fitting, _MOST_SAMPLES)
        return FEW_SAMPLES if self.is_mostly_margins else _LEAST_GEMM_SAMPLES

    def labels_in_float32(self, n_samples: int) -> bool:
        is_large = n_samples * self.n_vectors > _FLOAT32_FROM_VALUES
        return is_large and n_samples >= _FLOAT32_FROM_SAMPLES and not self.is_mostly_margins


def dag_samples(n_vectors: int) -> int:
    """Return the samples whose kernel values a decision DAG holds at a time."""
    return min(max(CHUNK_BYTES // (8 * n_vectors), 8), 256)


class FewSamples(NamedTuple):
    """How their kernel values are computed."""

    is_transposed: bool  # the vectors are the targets
    is_brief: bool  # in one call, on one thread


def plan_few(costs: KernelCosts, n_vectors: int) -> FewSamples:
    """Only the vectors play a part, so that one plan serves all predictions."""
    is_cheap = costs.origin is Origin.COMPILED and costs.cycles <= _TRANSPOSED_UP_TO_CYCLES
    return FewSamples(
        is_cheap and n_vectors >= _TRANSPOSED_FROM_VECTORS,
        FLOAT64_SLOWDOWN * costs.cycles * n_vectors <= _BRIEF_CYCLES,
    )


def keeps_weights(n_weights: int, model_size: int, is_sparse: bool) -> bool:
    """Whether a linear kernel's vectors are summed into weights, and predicted from those.

    `model_size` counts the coefficients and the entries of the vectors. Each vector adds to the
    weights of all its pairs, so with many classes they can dwarf that.
    """
    return n_weights <= max(_FEW_WEIGHTS, model_size * (_MOST_SPARSE_GROWTH if is_sparse else 1))
