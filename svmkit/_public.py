"""The module that a public name reports, so that pickles name no private path."""

from collections.abc import Callable


def public[Public](module: str = "svmkit") -> Callable[[Public], Public]:
    """Return a decorator for a class or function that `module` exports."""

    def decorate(exported: Public) -> Public:
        exported.__module__ = module
        return exported

    return decorate
