"""Strings as sparse counts of their k-mers."""

import numpy as np
from scipy import sparse

from svmkit._typing import Collection, Matrix

# 2^64 over the golden ratio, which spreads nearby letters over all bits.
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def kmer_counts(strings: Collection, k: int) -> Matrix:
    """Return each string's counts, as a sparse matrix of shape (n_strings, 2^62).

    A k-mer's column is a 62-bit hash, so new strings need no vocabulary. Among ten million distinct
    k-mers, the chance that any two share a column is 1 in 100,000.
    """
    for string in strings:
        if not isinstance(string, str):
            raise ValueError(
                f"The Spectrum kernel needs one string per sample, but got {string!r:.60}. To "
                "use one column of a table, pass columns=."
            )
    lengths = np.fromiter(map(len, strings), np.intp, len(strings))
    letters = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
    bounds = np.concatenate([[0], np.cumsum(np.maximum(lengths - k + 1, 0))])
    starts = np.repeat(np.cumsum(lengths) - lengths - bounds[:-1], np.diff(bounds))
    starts += np.arange(len(starts))
    hashes = np.full(len(starts), _ODD_MULTIPLIER)
    for offset in range(k if len(starts) else 0):
        hashes ^= letters[offset:][starts]
        hashes *= _ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    columns = (hashes >> np.uint64(2)).view(np.int64)
    counts = sparse.csr_array((np.ones(len(columns)), columns, bounds), (len(lengths), 1 << 62))
    counts.sum_duplicates()
    return counts
