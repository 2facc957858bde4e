"""The kernel matrix of the samples near the margin, held once and compactly."""

import math
from functools import cached_property

import numpy as np

from svmkit._gram import fixed_point
from svmkit._gram.arena import Arena
from svmkit._gram.base import Gram
from svmkit._gram.fixed_point import PANEL_COLUMNS
from svmkit._gram.kernel_rows import KernelRows
from svmkit._plan.storage import KernelCosts
from svmkit._plan.tiles import BAND_PANELS
from svmkit._typing import Floats, Indices, Reals

#: The standard deviation of a held value's rounding.
ROUNDING = fixed_point.STEP / math.sqrt(12)


class BandGram(Gram):
    """`gram`, whose values lie from 0 to 1, on the samples that it was told to `hold`.

    Its float32 values are rounded to 16 bits, so a gradient that follows them must be corrected
    from `gram` afterwards. It serves one problem at a time.
    """

    def __init__(self, gram: Gram, n_samples: int, capacity: int, arena: Arena) -> None:
        super().__init__(gram.workers)
        self._gram = gram
        self.capacity = capacity
        self._arena = arena
        shape = math.ceil(capacity / PANEL_COLUMNS), capacity, PANEL_COLUMNS
        self._matrix = arena.array(shape, np.uint16)
        self._row_of = np.empty(n_samples, np.intp)
        self.release()

    @cached_property
    def costs(self) -> KernelCosts:
        return self._gram.costs.when_held

    def release(self) -> None:
        """Forget all samples."""
        self.samples = np.empty(0, np.intp)
        self._row_of[:] = -1

    def holds(self, samples: Indices) -> np.ndarray:
        return self._row_of[samples] >= 0

    def hold(self, samples: Indices, spare: Indices) -> None:
        """Hold these samples, of which there are at most `capacity`.

        New ones take the rows of the `spare` samples first, in that order, and of any others last.
        """
        new = np.unique(samples[~self.holds(samples)])
        if not len(new):
            return
        self._arena.claim(self.release)
        known = len(self.samples)
        is_needed = np.zeros(self.capacity, bool)
        is_needed[self._row_of[samples[self.holds(samples)]]] = True
        offered = [self._row_of[spare[self.holds(spare)]], np.arange(known, self.capacity)]
        rows = np.concatenate([*offered, np.arange(known)])
        rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
        rows = np.sort(rows[~is_needed[rows]][: len(new)])
        self._row_of[self.samples[rows[rows < known]]] = -1
        held = np.pad(self.samples, (0, max(0, rows[-1] + 1 - known)))
        held[rows] = new
        try:
            self._compute(held, rows)
        except BaseException:
            self.release()
            raise
        self.samples = held
        self._row_of[new] = rows

    def _compute(self, held: Indices, rows: Indices) -> None:
        """Compute these ascending rows, and their columns as the mirror image."""
        is_old = np.ones(len(held), bool)
        is_old[rows] = False
        starts = range(0, len(held), PANEL_COLUMNS)
        by_panel = np.split(rows, rows.searchsorted(starts[1:]))
        is_whole = [not is_old[start : start + PANEL_COLUMNS].any() for start in starts]

        def fill(job: tuple[Indices, int, bool]) -> None:
            own, panel, stands_for_both = job
            columns = slice(starts[panel], starts[panel] + PANEL_COLUMNS)
            block = self._gram.block(held[columns], held[own], float32=True)
            is_mirrored = is_old[columns] | stands_for_both
            fixed_point.store(self._matrix, block, own, columns.start, is_mirrored.view(np.uint8))

        # Between two panels of new samples, one block stands for both. The other new rows are
        # computed in full, and fill in their columns of the old rows.
        scattered = rows[~np.take(is_whole, rows // PANEL_COLUMNS)]
        jobs = []
        for panel in range(len(starts)):
            for first in range(0, len(scattered), PANEL_COLUMNS):
                jobs.append((scattered[first : first + PANEL_COLUMNS], panel, False))
            for other, own in enumerate(by_panel):
                if is_whole[other] and (other >= panel or not is_whole[panel]):
                    jobs.append((own, panel, is_whole[panel] and other > panel))
        self.workers.map(fill, jobs)
        first_row = self._matrix[0, 0, : len(held)]
        self._level = float(np.median(first_row))

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        self._gram.fill(targets, sources, out, out_rows)

    def diagonal(self, samples: Indices) -> Floats:
        return self._gram.diagonal(samples)

    def noise_scale(self, samples: Indices) -> Floats:
        return self._gram.noise_scale(samples)

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        if not float32:
            return self._gram.kernel_rows(samples, float32)
        rows = self._row_of[samples]
        diagonal = self.diagonal(samples)
        return fixed_point.FixedPointRows(self._matrix, rows, diagonal, self.workers.recycled)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if not float32 or not len(targets) or not len(sources):
            return self._gram.product(targets, sources, coef, float32)
        columns = self._row_of[targets]
        rows = self._row_of[sources]
        unit = np.abs(coef).max()  # which keeps any coefficients in the range of float32
        scaled = (coef / unit).astype(np.float32)
        sums = np.zeros(1 + columns.max(), np.float32)

        step = BAND_PANELS * PANEL_COLUMNS

        def work(start: int) -> None:
            out = sums[start : start + step]
            panels = self._matrix[start // PANEL_COLUMNS :][: math.ceil(len(out) / PANEL_COLUMNS)]
            fixed_point.accumulate(panels, rows, scaled, self._level, out)

        self.workers.map(work, range(0, len(sums), step))
        return fixed_point.STEP * (unit * sums[columns].astype(float) + self._level * coef.sum())
