"""Which cells to try."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple, Protocol

from svmkit._typing import ClassWeight, Gamma

_EXTENSIONS = 3  # steps by which an axis may grow
_SHARE_OF_A_ROUND = 0.7  # of the work that is left, if the grid may grow


@dataclass(frozen=True)
class Weighting:
    """A value of `class_weight`, which may be None or a dict. Its place in a list names it."""

    place: int
    value: ClassWeight = field(compare=False)


class Cell(NamedTuple):
    """None stands for a parameter that is not searched."""

    C: float | None = None
    class_weight: Weighting | None = None
    epsilon: float | None = None
    gamma: Gamma | None = None

    @property
    def params(self) -> dict[str, Any]:
        return {
            name: value.value if isinstance(value, Weighting) else value
            for name, value in zip(self._fields, self, strict=True)
            if value is not None
        }


@dataclass
class Axis:
    """The values of one parameter. With a `ratio` between neighbours, the search may add more."""

    values: list[Any]
    ratio: float | None = None

    def beyond(self, value: Any) -> tuple[Any, Any] | None:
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


class Scores(Protocol):
    @property
    def cells(self) -> Collection[Cell]: ...
    def mean(self, cell: Cell) -> float: ...
    def best(self) -> Cell: ...


def search(
    axes: list[Axis], results: Scores, evaluate: Callable[[list[Cell], float], None]
) -> None:
    """Try the grid of `axes`; extend those that may grow while that pays, and then refine them.

    `evaluate` adds to the `results` some cells, which are about such a share of the work.
    """
    share_left = 1.0

    def try_grid(values: Iterable[list[Any]]) -> None:
        nonlocal share_left
        cells = dict.fromkeys(Cell(*cell) for cell in product(*values))
        if new := [cell for cell in cells if cell not in results.cells]:
            share = share_left * (_SHARE_OF_A_ROUND if any(axis.ratio for axis in axes) else 1)
            share_left -= share
            evaluate(new, share)

    try_grid(axis.values for axis in axes)
    if not results.cells:
        return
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
