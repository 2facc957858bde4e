"""Questions to the workers that hold the shards, through the loss of any of them.

A question goes to actors, which answer several times sooner than tasks. Shards are ordinary
results, so if a worker dies Dask computes them again, and the question is repeated to new actors.
The coefficients and their gradient are with the driver, so nothing else is lost.
"""

import copy
import threading
import time
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple, Self

from distributed import (
    Actor,
    Client,
    Future,
    KilledWorker,
    LocalCluster,
    get_worker,
    wait,
    worker_client,
)

from svmkit._cluster.shard import Shard, checksum
from svmkit._threads import Workers

# How long a cluster may take to replace its last worker.
SECONDS_WITHOUT_WORKERS = 120
# Losses of workers over one question, after which the question itself is the likely cause.
_ATTEMPTS = 8
# Between two looks at Ctrl-C and at the workers.
_SECONDS_BETWEEN_LOOKS = 0.25
_ADVICE = "Check that each worker has memory for three times its share of X."

#: A method of `Shard`, and its arguments.
Question = tuple[object, ...]


def outside_task_pool() -> AbstractContextManager[object]:
    """Within a Dask task, give up its slot on the worker, which the tasks that it awaits need."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


class _Actors(NamedTuple):
    futures: list[Future]
    proxies: list[Actor]
    addresses: set[str]  # of their workers


class Link:
    """A context, at whose end the workers hold nothing of ours."""

    def __init__(self, client: Client, workers: Workers) -> None:
        self.client = client
        self.workers = workers
        self._held: list[Future] = []
        self._actors: _Actors | None = None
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
        self._stop_actors(self._actors)
        self._release()

    def hold(self, futures: list[Future]) -> list[Future]:
        """Keep these until the shards are served, or the context ends."""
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
        """Make these the shards that questions are about, and release what they were made from."""
        self._release()
        self._shards = self.hold(shards)
        self._checksums = self._current_checksums()

    def _current_checksums(self) -> list[int]:
        return self.results(self.client.map(checksum, self._shards, pure=False))

    def ask(self, questions: list[Question]) -> list[Any]:
        """Return each shard's answer to its own question."""
        for _ in range(_ATTEMPTS):
            with self.client.as_current():
                with self._lock:
                    self._actors = self._actors or self._start_actors()
                    actors = self._actors
                answers = self._attempt(actors, questions)
            if answers is not None:
                for error in (answer for answer in answers if isinstance(answer, Exception)):
                    raise error
                return answers
            self._stop_actors(actors)
        raise RuntimeError(f"Workers were lost {_ATTEMPTS} times over one step. {_ADVICE}")

    def _start_actors(self) -> _Actors:
        futures = [self.client.submit(Shard, X, actor=True, pure=False) for X in self._shards]
        proxies = [copy.copy(actor) for actor in self.results(futures)]  # now of our own client
        if self._current_checksums() != self._checksums:
            raise RuntimeError(
                "A worker was lost, and its rows of X were different when Dask computed them "
                "again. Make X the same each time: give random steps a seed, and write the result "
                "of a merge or shuffle to files."
            )
        addresses = set().union(*self.client.who_has(futures).values())
        return _Actors(futures, proxies, addresses)

    def _stop_actors(self, actors: _Actors | None) -> None:
        with self._lock:
            if actors is not None and actors is self._actors:
                self._actors = None
                if self.client.status == "running":
                    self.client.cancel(actors.futures)

    def _attempt(self, actors: _Actors, questions: list[Question]) -> list[Any] | None:
        """Return the answers, or None if one will not come."""
        try:
            asked = zip(actors.proxies, questions, strict=True)
            pending = [proxy.answer(*question) for proxy, question in asked]
            while True:
                with suppress(TimeoutError):
                    return [answer.result(_SECONDS_BETWEEN_LOOKS) for answer in pending]
                self.workers.check()
                if (
                    actors is not self._actors
                    or not actors.addresses <= self.client.nthreads().keys()
                ):
                    return None
        except OSError, RuntimeError:
            return None
