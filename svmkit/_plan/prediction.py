"""How many new samples are evaluated at a time."""

#: For one thread's margins and copy of the samples.
CHUNK_BYTES = 16 << 20
#: Kernel values in a chunk, from which float32 repays the check of its labels.
FLOAT32_FROM_VALUES = 100_000
_BYTES_PER_MARGIN = 32  # with the arrays that a scheme makes from it


def linear_chunk(n_models: int, stored_features: int, is_sparse: bool) -> int:
    """A dense chunk is kept to a quarter, so that it is read from the processor's cache."""
    per_sample = _BYTES_PER_MARGIN * n_models + 8 * stored_features
    return max(16, CHUNK_BYTES // (1 if is_sparse else 4) // max(per_sample, 1))


def kernel_chunk(n_models: int, dense_features: int) -> int:
    per_sample = _BYTES_PER_MARGIN * n_models + 8 * dense_features
    return min(max(CHUNK_BYTES // max(per_sample, 1), 32), 8192)


def dag_samples(n_vectors: int) -> int:
    """Return the samples whose kernel values a decision DAG holds at a time."""
    return min(max(CHUNK_BYTES // (8 * n_vectors), 8), 256)
