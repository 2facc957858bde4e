"""The driver's handle on rows that are dealt over a cluster.

Shards are ordinary Dask results. If a worker dies, Dask rebuilds its shard and repeats the
question. The coefficients and their gradient are with the driver, so nothing else is lost.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any, Self

import numpy as np
from distributed import Client, Future, KilledWorker, wait
from scipy import sparse

from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix
from svmkit.dask._shard import Shard, answer, bytes_of, checked_chunk, dealt, owners, stacked

SECONDS_WITHOUT_WORKERS = 120


@dataclass
class Traffic:
    rounds: int = 0
    bytes: int = 0
    seconds_waited: float = 0.0


class ClusterRows:
    """A context, at whose end the workers are free again."""

    def __init__(self, client: Client, workers: Workers) -> None:
        self.client, self.workers, self.traffic = client, workers, Traffic()
        self._held: list[Future] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for future in self._held:
            future.release()

    def deal(self, chunks: list[Future]) -> None:
        """Check these blocks of rows, and make a shard of them for each worker."""
        client, self._held = self.client, list(chunks)
        chunks = client.map(checked_chunk, chunks, pure=False)
        self._held += chunks
        shapes = self.results(client.map(np.shape, chunks, pure=False))
        if len(widths := {shape[1] for shape in shapes}) > 1:
            raise ValueError(f"The chunks of X differ in their number of columns: {widths}.")
        bounds = np.cumsum([0] + [shape[0] for shape in shapes]).tolist()
        if not bounds[-1]:
            raise ValueError("X is empty: there is nothing to fit.")
        self.shape, threads = (bounds[-1], *widths), client.nthreads()
        owner = owners(np.arange(bounds[-1]), len(threads))
        self._order = np.argsort(owner, kind="stable")
        self._places, self._bounds = (
            self._order.argsort(),
            np.append(0, np.bincount(owner).cumsum()),
        )
        self._homes = sorted(threads)[: len(self._bounds) - 1]
        self.n_threads = sum(threads[home] for home in self._homes)
        self._shards = [
            client.submit(
                Shard,
                *(
                    client.submit(dealt, chunk, first, index, len(threads), pure=False)
                    for chunk, (first, stop) in zip(chunks, pairwise(bounds), strict=True)
                    if stop > first
                ),
                **self._near(home),
            )
            for index, home in enumerate(self._homes)
        ]
        self._held += self._shards
        self._checksums = self.results(client.map(attrgetter("checksum"), self._shards, pure=False))
        for chunk in chunks:
            chunk.release()

    def _near(self, home: str) -> dict[str, Any]:
        return {"workers": [home], "allow_other_workers": True, "pure": False}

    def ask(self, method: Callable[..., Any], *each: Sequence[Any], alike: tuple = ()) -> list[Any]:
        """Call a method on all shards, with their own entry of `each`, and then with `alike`."""
        began, n = time.perf_counter(), len(self._shards)
        lines = (
            self._shards,
            self._checksums,
            [method] * n,
            *each,
            *([value] * n for value in alike),
        )
        answers = self.results(self.client.map(answer, *lines, pure=False))
        self.traffic.rounds += 1
        self.traffic.bytes += bytes_of([each, answers]) + n * bytes_of(alike)
        self.traffic.seconds_waited += time.perf_counter() - began
        return answers

    def results(self, futures: list[Future]) -> list[Any]:
        """Wait for these tasks, but not for a cluster that has no workers, and release them."""
        last_seen = time.monotonic()
        try:
            while True:
                with suppress(TimeoutError):
                    wait(futures, timeout=0.5)
                    return self.client.gather(futures)
                self.workers.check()
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() > last_seen + SECONDS_WITHOUT_WORKERS:
                    raise RuntimeError(
                        f"The cluster has had no workers for {SECONDS_WITHOUT_WORKERS} seconds."
                    )
        except (CancelledError, KilledWorker) as error:
            self.workers.check()
            raise RuntimeError(
                "Rows of X were lost with a worker, and Dask cannot compute them again. Build X "
                "from files or functions, not from scattered data, and check that each worker has "
                "memory for three times its share of X."
            ) from error
        finally:
            for future in futures:
                future.release()

    def select(self, rows: Indices) -> tuple[list[np.ndarray], Indices, Indices]:
        """Return each shard's mask, where their answers divide, and each row's place in those."""
        places, mask = self._places[rows], np.zeros(self.shape[0], bool)
        mask[places] = True
        chosen, rank = np.flatnonzero(mask), np.empty(len(mask), np.intp)
        rank[chosen] = np.arange(len(chosen))
        masks = [np.packbits(mask[start:stop]) for start, stop in pairwise(self._bounds)]
        return masks, chosen.searchsorted(self._bounds[1:-1]), rank[places]

    def in_row_order(self, answers: list[Floats]) -> Floats:
        return np.concatenate(answers, axis=-1).take(self._places, axis=-1)

    def take(self, rows: Indices) -> Matrix:
        """Bring these rows to the driver."""
        masks, _, order = self.select(rows)
        return stacked(self.ask(Shard.rows, masks))[order]

    def stand_in(self, counts: Floats) -> Matrix:
        """Return two rows with the weighted mean and variance that each column of X has."""
        first = self.take(np.flatnonzero(counts)[:1])
        origin = np.zeros(self.shape[1]) if sparse.issparse(first) else first[0].astype(float)
        shares = np.split(counts[self._order] / counts.sum(), self._bounds[1:-1])
        mean, square = np.sum(self.ask(Shard.moments, shares, alike=(origin,)), axis=0)
        if not np.isfinite(square).all():
            raise ValueError("The variance of X overflows float64. Scale the features.")
        return origin + mean + np.outer([-1, 1], np.sqrt(np.maximum(square - mean * mean, 0)))
