"""The syntax of a LIBSVM model file. Memory follows what the file holds, never what it claims."""

import math
import re
import reprlib
from array import array
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from svmkit._interchange.libsvm_format import INTEGER_BITS
from svmkit._typing import Floats, Indices

_KEYS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv"),
    *("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv"),
}
#: The least count or index that LIBSVM's integers cannot hold.
INTEGER_LIMIT = 2 ** (INTEGER_BITS - 1)
# What Microsoft's C libraries print for infinity and NaN, and Python does not read.
_WINDOWS_INFINITY = re.compile(r"1\.#INF0*")
_WINDOWS_NAN = re.compile(r"1\.#(IND|QNAN|SNAN)0*|nan\(\w*\)")


class Line(NamedTuple):
    """A line that is not blank. In the header, `words` are those after the key."""

    source: str
    number: int
    words: list[str]

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.number}: {message}.")

    def numbers(self, words: list[str], finite: bool = True) -> Floats:
        values = _numbers(words, finite)
        if values is None:
            bad = next(word for word in words if _numbers([word], finite) is None)
            raise self.error(f"{reprlib.repr(bad)} is not a {'finite ' * finite}number")
        return values

    def integers(self, values: Floats, what: str, least: int) -> Indices:
        bad = (values < least) | (values >= INTEGER_LIMIT) | (values != np.floor(values))
        if bad.any():
            raise self.error(
                f"{what} must be a whole number from {least} to {INTEGER_LIMIT - 1}, "
                f"not {values[bad][0]:.15g}"
            )
        return values.astype(np.intp)


class SupportVectors(NamedTuple):
    """The body of a file, in compressed sparse row form. Each vector's indices ascend."""

    source: str
    line_numbers: Indices
    coef: Floats  # of shape (n_classes - 1, n_vectors)
    indptr: Indices
    indices: Indices
    values: Floats

    def line(self, vector: int) -> Line:
        return Line(self.source, int(self.line_numbers[vector]), [])

    def line_of_entry(self, entry: int) -> Line:
        """Return the line that holds this entry of `indices` and `values`."""
        return self.line(int(self.indptr.searchsorted(entry, side="right")) - 1)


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

    def numbers(self, key: str, size: int, finite: bool = True) -> Floats:
        line = self._entry(key, size)
        return line.numbers(line.words, finite)

    def integers(self, key: str, size: int, least: int) -> Indices:
        values = self.numbers(key, size)
        return self.header[key].integers(values, key, least)

    def vectors(self, total: int, n_coef: int) -> SupportVectors:
        # Flat buffers, because an array for each vector would be many times its line's size.
        line_numbers = array("q")
        indptr = array("q", [0])
        indices = array("q")
        coef = array("d")
        values = array("d")
        for line in self._lines:
            if len(line_numbers) == total:
                raise line.error(f"total_sv is {total}, but the file goes on after that many")
            own_coef, own_indices, own_values = _vector(line, n_coef)
            coef.frombytes(own_coef.tobytes())
            indices.frombytes(own_indices.astype(np.int64).tobytes())
            values.frombytes(own_values.tobytes())
            indptr.append(len(values))
            line_numbers.append(line.number)
        if len(line_numbers) < total:
            raise self._last.error(
                f"the file ends after {len(line_numbers)} support vectors, but total_sv in line "
                f"{self.header['total_sv'].number} is {total}"
            )
        return SupportVectors(
            self._last.source,
            np.asarray(line_numbers, np.intp),
            np.asarray(coef).reshape(total, n_coef).T,
            np.asarray(indptr, np.intp),
            np.asarray(indices, np.intp),
            np.asarray(values),
        )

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


def _vector(line: Line, n_coef: int) -> tuple[Floats, Indices, Floats]:
    """Read `coef ... index : value ...` as coefficients, ascending indices and their values."""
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
    values = line.numbers(pairs[2::3], finite=False)
    if (indices[1:] <= indices[:-1]).any():
        order = indices.argsort()
        indices = indices[order]
        values = values[order]
        if len(repeated := indices[1:][indices[1:] == indices[:-1]]):
            raise line.error(f"index {repeated[0]} occurs twice, so its value is not known")
    return line.numbers(words[:n_coef], finite=False), indices, values


def _numbers(words: list[str], finite: bool) -> Floats | None:
    joined = "".join(words)
    if "_" in joined or not joined.isascii():  # Python reads these, and C stops at them
        return None
    if "#" in joined or "(" in joined:
        words = [_WINDOWS_NAN.sub("nan", _WINDOWS_INFINITY.sub("inf", word)) for word in words]
    try:
        values = list(map(float, words))
    except ValueError:
        return None
    return None if finite and not all(map(math.isfinite, values)) else np.array(values)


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
