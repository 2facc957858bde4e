"""Questions to the workers that hold the shards, through the loss of any of them.

A question goes to actors, which answer several times sooner than tasks. Their rows are ordinary
results, so if a worker dies Dask computes them again, and the question is repeated to new actors.
The coefficients and their gradient are with the driver, so nothing else is lost.
"""

from __future__ import annotations

import copy
import threading
import time
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple, Self

from distributed import Client, Future, KilledWorker, LocalCluster, get_worker, wait, worker_client

from svmkit._cluster.shard import Shard, checksum
from svmkit._threads import Workers

SECONDS_WITHOUT_WORKERS = 120
_ATTEMPTS = 8
_SECONDS_BETWEEN_LOOKS = 0.25
_ADVICE = "Check that each worker has memory for three times its share of X."


def outside_task_pool() -> AbstractContextManager[object]:
    """Within a Dask task, give up its slot on the worker, which the tasks that it awaits need."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


class _Crew(NamedTuple):
    futures: list[Future]
    actors: list[Any]
    homes: set[str]


class Link:
    """A context, at whose end the workers hold nothing of ours."""

    def __init__(self, client: Client, workers: Workers) -> None:
        self.client = client
        self.workers = workers
        self._held: list[Future] = []
        self._crew: _Crew | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        # Workers on this machine are surely in reach, and need no relay through the scheduler.
        client = self.client
        self._shortcuts = client.direct_to_workers is None and isinstance(
            client.cluster, LocalCluster
        )
        if self._shortcuts:
            client.direct_to_workers = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shortcuts:
            self.client.direct_to_workers = None
        self._dismiss(self._crew)
        self._release()

    def hold(self, futures: list[Future]) -> list[Future]:
        """Keep these until the rows are served, or the context ends."""
        self._held += futures
        return futures

    def _release(self) -> None:
        while self._held:
            self._held.pop().release()

    def results(self, futures: list[Future]) -> list[Any]:
        """Wait for these tasks, but not for a cluster that has no workers."""
        last_seen = time.monotonic()
        self.hold(futures)
        try:
            while True:
                with suppress(TimeoutError):
                    wait(futures, timeout=_SECONDS_BETWEEN_LOOKS)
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
                f"from files or functions, not from scattered data. {_ADVICE}"
            ) from error

    def serve(self, shards: list[Future]) -> None:
        """Make these the rows that questions are about, and let go of what they were made from."""
        self._release()
        self._shards = self.hold(shards)
        self._checksums = self._current_checksums()

    def _current_checksums(self) -> list[int]:
        return self.results(self.client.map(checksum, self._shards, pure=False))

    def ask(self, questions: list[tuple[Any, ...]]) -> list[Any]:
        """Return each shard's answer to its own question."""
        for _ in range(_ATTEMPTS):
            with self.client.as_current():
                with self._lock:
                    crew = self._crew = self._crew or self._hire()
                answers = self._attempt(crew, questions)
            if answers is not None:
                for error in (answer for answer in answers if isinstance(answer, Exception)):
                    raise error
                return answers
            self._dismiss(crew)
        raise RuntimeError(f"Workers were lost {_ATTEMPTS} times over one step. {_ADVICE}")

    def _hire(self) -> _Crew:
        futures = [self.client.submit(Shard, X, actor=True, pure=False) for X in self._shards]
        actors = [copy.copy(actor) for actor in self.results(futures)]  # now of our own client
        if self._current_checksums() != self._checksums:
            raise RuntimeError(
                "A worker was lost, and its rows of X were different when Dask computed them "
                "again. Make X the same each time: give random steps a seed, and write the result "
                "of a merge or shuffle to files."
            )
        homes = {home for own in self.client.who_has(futures).values() for home in own}
        return _Crew(futures, actors, homes)

    def _dismiss(self, crew: _Crew | None) -> None:
        with self._lock:
            if crew is not None and crew is self._crew:
                self._crew = None
                if self.client.status == "running":
                    self.client.cancel(crew.futures)

    def _attempt(self, crew: _Crew, questions: list[tuple[Any, ...]]) -> list[Any] | None:
        """Return the answers, or None if one will not come."""
        try:
            pending = [actor.answer(*q) for actor, q in zip(crew.actors, questions, strict=True)]
            while True:
                with suppress(TimeoutError):
                    return [answer.result(_SECONDS_BETWEEN_LOOKS) for answer in pending]
                self.workers.check()
                if crew is not self._crew or not crew.homes <= self.client.nthreads().keys():
                    return None
        except (OSError, RuntimeError):
            return None
