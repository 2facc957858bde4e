"""The driver's handle on rows that are dealt over a cluster."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Future
from scipy import sparse

from svmkit._cluster.link import Link
from svmkit._cluster.shard import Shard, bytes_of, checked_chunk, dealt, owners, stacked
from svmkit._typing import Floats, Indices, Matrix


@dataclass
class Traffic:
    rounds: int = 0
    bytes: int = 0
    seconds_waited: float = 0.0


class ClusterRows:
    """These blocks of rows, checked and made into a shard for each worker."""

    def __init__(self, link: Link, chunks: list[Future]) -> None:
        self.link = link
        self.workers = link.workers
        self.traffic = Traffic()
        client = link.client
        chunks = link.hold(client.map(checked_chunk, chunks, pure=False))
        shapes = link.results(client.map(np.shape, chunks, pure=False))
        if len(widths := {shape[1] for shape in shapes}) > 1:
            raise ValueError(f"The chunks of X differ in their number of columns: {widths}.")
        bounds = np.cumsum([0] + [shape[0] for shape in shapes]).tolist()
        if not bounds[-1]:
            raise ValueError("X is empty: there is nothing to fit.")
        self.shape = (bounds[-1], *widths)
        threads = client.nthreads()
        owner = owners(np.arange(bounds[-1]), len(threads))
        self._order = np.argsort(owner, kind="stable")
        self._indices = self._order.argsort()
        self._bounds = np.append(0, np.bincount(owner).cumsum())
        homes = sorted(threads)[: len(self._bounds) - 1]
        self.n_threads = sum(threads[home] for home in homes)
        filled = [(c, a) for c, (a, b) in zip(chunks, pairwise(bounds), strict=True) if b > a]

        def shard(index: int, home: str) -> Future:
            parts = [
                client.submit(dealt, *pair, index, len(threads), pure=False) for pair in filled
            ]
            return client.submit(
                stacked, parts, workers=[home], allow_other_workers=True, pure=False
            )

        link.serve([shard(index, home) for index, home in enumerate(homes)])

    def ask(self, method: Callable[..., Any], *each: Sequence[Any], alike: tuple = ()) -> list[Any]:
        """Call a method on all shards, with their own entry of `each`, and then with `alike`."""
        began = time.perf_counter()
        own = [[values[shard] for values in each] for shard in range(len(self._bounds) - 1)]
        answers = self.link.ask([(method, *arguments, *alike) for arguments in own])
        self.traffic.rounds += 1
        self.traffic.bytes += bytes_of([each, answers]) + len(own) * bytes_of(alike)
        self.traffic.seconds_waited += time.perf_counter() - began
        return answers

    def select(self, rows: Indices) -> tuple[list[np.ndarray], Indices, Indices]:
        """Return each shard's mask, where their answers divide, and each row's index in those."""
        indices = self._indices[rows]
        mask = np.zeros(self.shape[0], bool)
        mask[indices] = True
        chosen = np.flatnonzero(mask)
        rank = np.empty(len(mask), np.intp)
        rank[chosen] = np.arange(len(chosen))
        masks = [np.packbits(mask[start:stop]) for start, stop in pairwise(self._bounds)]
        return masks, chosen.searchsorted(self._bounds[1:-1]), rank[indices]

    def in_row_order(self, answers: list[Floats]) -> Floats:
        return np.concatenate(answers, axis=-1).take(self._indices, axis=-1)

    def __getitem__(self, rows: Indices) -> Matrix:
        """Bring these rows to the driver."""
        masks, _, order = self.select(rows)
        return stacked(self.ask(Shard.rows, masks))[order]

    def stand_in(self, sample_weight: Floats) -> Matrix:
        """Return two rows with the weighted mean and variance that each column of X has."""
        first = self[np.flatnonzero(sample_weight)[:1]]
        origin = np.zeros(self.shape[1]) if sparse.issparse(first) else first[0].astype(float)
        shares = np.split(sample_weight[self._order] / sample_weight.sum(), self._bounds[1:-1])
        mean, square = np.sum(self.ask(Shard.moments, shares, alike=(origin,)), axis=0)
        if not np.isfinite(square).all():
            raise ValueError("The variance of X overflows float64. Scale the features.")
        return origin + mean + np.outer([-1, 1], np.sqrt(np.maximum(square - mean * mean, 0)))
