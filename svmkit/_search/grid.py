"""Which cells to try, and the table of their results."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from svmkit._typing import Floats, Gamma

_EXTENSIONS = 3


class Cell(NamedTuple):
    """None stands for a parameter that the model does not have."""

    C: float
    epsilon: float | None
    gamma: Gamma | None

    @property
    def params(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


@dataclass
class Axis:
    """The values of one parameter. With a `ratio` between neighbours, the search may add more."""

    values: list[Any]
    ratio: float | None = None

    def beyond(self, value: Any) -> tuple[float, float] | None:
        """If `value` is at an end, return its neighbour and the next value outwards."""
        if self.ratio and value == self.values[0]:
            return self.values[1], value / self.ratio
        if self.ratio and value == self.values[-1]:
            return self.values[-2], value * self.ratio
        return None

    def around(self, value: Any) -> list[Any]:
        if not self.ratio:
            return [value]
        return [value / self.ratio**0.5, value, value * self.ratio**0.5]


@dataclass
class Results:
    """For each cell tried: a sample each of scores, fit times and score times, by fold."""

    cells: dict[Cell, Floats] = field(default_factory=dict)

    def mean(self, cell: Cell) -> float:
        score = self.cells[cell][0].mean() if cell in self.cells else np.nan
        return -np.inf if np.isnan(score) else float(score)

    def best(self) -> Cell:
        return max(self.cells, key=self.mean)

    def table(self) -> dict[str, Any]:
        """Return `cv_results_`."""
        scores, fit_times, score_times = np.stack(list(self.cells.values()), axis=1)
        params = [cell.params for cell in self.cells]
        table: dict[str, Any] = {}
        for name, times in (("fit_time", fit_times), ("score_time", score_times)):
            table |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
        for name in params[0]:
            values = [cell[name] for cell in params]
            has_text = any(isinstance(value, str) for value in values)
            table[f"param_{name}"] = np.ma.array(values, object if has_text else None, mask=False)
        table["params"] = params
        table |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
        table |= {"mean_test_score": scores.mean(axis=1), "std_test_score": scores.std(axis=1)}
        ranks = rankdata([-self.mean(cell) for cell in self.cells], method="min")
        return table | {"rank_test_score": ranks.astype(np.int32)}


def search(axes: list[Axis], evaluate: Callable[[list[Cell]], dict[Cell, Floats]]) -> Results:
    """Try the grid of `axes`; extend those that may grow while that pays, and then refine them."""
    results = Results()

    def try_grid(values: Iterable[list[Any]]) -> None:
        cells = dict.fromkeys(Cell(*cell) for cell in product(*values))
        if new := [cell for cell in cells if cell not in results.cells]:
            results.cells |= evaluate(new)

    try_grid(axis.values for axis in axes)
    if not results.cells:
        return results
    for _ in range(_EXTENSIONS):
        best = results.best()
        near = []
        for position, (name, axis) in enumerate(zip(Cell._fields, axes, strict=True)):
            value = best[position]
            edge = axis.beyond(best[position])
            if edge and results.mean(best) > results.mean(best._replace(**{name: edge[0]})):
                axis.values = sorted([*axis.values, edge[1]])
            index = axis.values.index(value)
            near.append(axis.values[max(index - 1, 0) : index + 2])
        try_grid(near)
    try_grid(axis.around(value) for axis, value in zip(axes, results.best(), strict=True))
    return results
