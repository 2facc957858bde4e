"""The scores of the cells that were tried, their table, and the choice among them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from svmkit._search.grid import Cell
from svmkit._typing import Floats


class Trial(NamedTuple):
    """One cell on one fold. If the fit failed, there are no scores."""

    scores: dict[str, float]
    fit_seconds: float
    score_seconds: float
    trouble: ValueError | Warning | None = None


@dataclass
class Results:
    """Cells are compared by the `wanted` metric, or without one by the first."""

    wanted: str | None
    cells: dict[Cell, list[Trial]] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        scored = (trial.scores for own in self.cells.values() for trial in own if trial.scores)
        return list(next(scored, ()))

    @property
    def troubles(self) -> list[ValueError | Warning]:
        return [trial.trouble for own in self.cells.values() for trial in own if trial.trouble]

    def scores(self, cell: Cell, metric: str | None = None) -> Floats:
        metrics = self.metrics or [""]
        name = metric or (self.wanted if self.wanted in metrics else metrics[0])
        return np.array([trial.scores.get(name, np.nan) for trial in self.cells[cell]])

    def mean(self, cell: Cell, metric: str | None = None) -> float:
        score = self.scores(cell, metric).mean() if cell in self.cells else np.nan
        return -np.inf if np.isnan(score) else float(score)

    def best(self) -> Cell:
        return max(self.cells, key=self.mean)

    def simplest_near_best(self) -> Cell:
        """Return the most regularised cell within one standard error of the best."""
        best = self.best()
        scores = self.scores(best)
        error = np.nan_to_num(scores.std(ddof=1)) / np.sqrt(len(scores)) if len(scores) > 1 else 0

        def complexity(cell: Cell) -> tuple[float, ...]:
            gamma = np.inf if isinstance(cell.gamma, str) else cell.gamma or 0
            return cell.C or 0, gamma, -(cell.epsilon or 0), -self.mean(cell)

        near = [cell for cell in self.cells if self.mean(cell) >= self.mean(best) - error]
        return min(near, key=complexity)

    def table(self, metrics: list[str]) -> dict[str, Any]:
        """Return `cv_results_`."""
        trials = self.cells.values()
        params = [cell.params for cell in self.cells]
        table: dict[str, Any] = {}
        for name in "fit", "score":
            times = np.array([[getattr(one, f"{name}_seconds") for one in own] for own in trials])
            table |= {
                f"mean_{name}_time": times.mean(axis=1),
                f"std_{name}_time": times.std(axis=1),
            }
        for name in params[0]:
            values = [cell[name] for cell in params]
            are_numbers = all(isinstance(value, int | float) for value in values)
            table[f"param_{name}"] = np.ma.array(
                values, None if are_numbers else object, mask=False
            )
        table["params"] = params
        for metric in metrics:
            scores = np.array([self.scores(cell, metric) for cell in self.cells])
            table |= {f"split{fold}_test_{metric}": own for fold, own in enumerate(scores.T)}
            table[f"mean_test_{metric}"] = scores.mean(axis=1)
            table[f"std_test_{metric}"] = scores.std(axis=1)
            ranks = rankdata([-self.mean(cell, metric) for cell in self.cells], method="min")
            table[f"rank_test_{metric}"] = ranks.astype(np.int32)
        return table
