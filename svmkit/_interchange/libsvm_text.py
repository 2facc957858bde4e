"""The syntax of a LIBSVM model file. Memory follows what the file holds, never what it claims."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from svmkit._interchange.libsvm_format import INTEGER_BITS
from svmkit._typing import Floats, Indices

_KEYS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv"),
    *("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv"),
}
INTEGER_LIMIT = 2 ** (INTEGER_BITS - 1)


class Line(NamedTuple):
    """A line that is not blank. In the header, `words` are those after the key."""

    source: str
    number: int
    words: list[str]

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.number}: {message}.")

    def numbers(self, words: list[str]) -> Floats:
        values = _finite_numbers(words)
        if values is None:
            bad = next(word for word in words if _finite_numbers([word]) is None)
            raise self.error(f"{reprlib.repr(bad)} is not a finite number")
        return values

    def integers(self, values: Floats, what: str, least: int) -> Indices:
        bad = (values < least) | (values >= INTEGER_LIMIT) | (values != np.floor(values))
        if bad.any():
            raise self.error(
                f"{what} must be a whole number from {least} to {INTEGER_LIMIT - 1}, "
                f"not {values[bad][0]:.15g}"
            )
        return values.astype(np.intp)


class Vector(NamedTuple):
    line: Line  # without its words
    coef: Floats
    indices: Indices
    values: Floats


class ModelText:
    """Reads the header at once, and the support vectors when they are asked for."""

    def __init__(self, source: str, text: Iterable[str]) -> None:
        self._last = Line(source, 1, [])
        self._lines = self._split(text)
        self.header: dict[str, Line] = {}
        for line in self._lines:
            key, *words = line.words
            if key == "SV":
                if words:
                    raise line.error("SV must stand alone on its line")
                self._header_end = line
                return
            if key not in _KEYS:
                raise line.error(_why_unknown(key, is_first=not self.header))
            if key in self.header:
                raise line.error(f"{key} was already given in line {self.header[key].number}")
            self.header[key] = line._replace(words=words)
        raise self._last.error("the file ends before its SV line, so it is empty or cut short")

    def word(self, key: str, options: Collection[str]) -> str:
        line = self._entry(key, 1)
        if line.words[0] not in options:
            given = reprlib.repr(line.words[0])
            raise line.error(f"{key} must be one of {', '.join(options)}, not {given}")
        return line.words[0]

    def numbers(self, key: str, size: int) -> Floats:
        line = self._entry(key, size)
        return line.numbers(line.words)

    def integers(self, key: str, size: int, least: int) -> Indices:
        values = self.numbers(key, size)
        return self.header[key].integers(values, key, least)

    def vectors(self, total: int, n_coef: int) -> list[Vector]:
        found: list[Vector] = []
        for line in self._lines:
            if len(found) == total:
                raise line.error(f"total_sv is {total}, but the file goes on after that many")
            found.append(_vector(line, n_coef))
        if len(found) < total:
            raise self._last.error(
                f"the file ends after {len(found)} support vectors, but total_sv in line "
                f"{self.header['total_sv'].number} is {total}"
            )
        return found

    def _entry(self, key: str, size: int) -> Line:
        if key not in self.header:
            raise self._header_end.error(f"the header ends without {key}")
        line = self.header[key]
        if len(line.words) != size:
            raise line.error(f"{key} has {len(line.words)} values, but this model needs {size}")
        return line

    def _split(self, text: Iterable[str]) -> Iterator[Line]:
        for number, content in enumerate(text, 1):
            if words := content.replace(":", " : ").split():
                self._last = Line(self._last.source, number, words)
                yield self._last


def _vector(line: Line, n_coef: int) -> Vector:
    """Read `coef ... index : value ...`."""
    words = line.words
    given = words.index(":") - 1 if ":" in words else len(words)
    if given != n_coef:
        raise line.error(
            f"a support vector must have {n_coef} coefficients before its index:value pairs, "
            f"not {max(given, 0)}"
        )
    pairs = words[n_coef:]
    if len(pairs) % 3 or pairs[1::3].count(":") != len(pairs) // 3:
        raise line.error("the coefficients must be followed by whole index:value pairs")
    indices = line.integers(line.numbers(pairs[::3]), "an index", 0)
    if (falls := indices[1:] <= indices[:-1]).any():
        before, after = indices[falls.argmax() :][:2]
        raise line.error(f"indices must ascend, but {after} follows {before}")
    coef, values = line.numbers(words[:n_coef]), line.numbers(pairs[2::3])
    return Vector(line._replace(words=[]), coef, indices, values)


def _finite_numbers(words: list[str]) -> Floats | None:
    joined = "".join(words)
    if "_" in joined or not joined.isascii():  # Python reads these, and C stops at them
        return None
    try:
        values = list(map(float, words))
    except ValueError:
        return None
    return np.array(values) if all(map(math.isfinite, values)) else None


def _why_unknown(key: str, is_first: bool) -> str:
    if key == "solver_type":
        return "this is a LIBLINEAR model, and only LIBSVM's can be read"
    message = f"{reprlib.repr(key)} is not a key of a LIBSVM model's header"
    if not is_first:
        return message
    return (
        f"{message}. A model is UTF-8 or ASCII text that starts with svm_type; for a data file, "
        f"use sklearn.datasets.load_svmlight_file"
    )
