"""Imports of optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str | None = None) -> Iterator[None]:
    """Turn a failed import in this block into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{feature or 'svmkit.' + extra} needs {error.name or 'another package'}, which could "
            f'not be imported. In a clone of svmkit, run: pip install ".[{extra}]"'
        ) from error
