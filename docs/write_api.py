"""Writes api.md from the docstrings. `make api` runs it, and a test checks that it has been run."""

import inspect
import re
from importlib import import_module
from pathlib import Path

MODULES = "svmkit", "svmkit.model_selection", "svmkit.kernels", "svmkit.dask", "svmkit.plot"


def markdown(docstring: str) -> str:
    """Turn numpydoc into Markdown: sections become bold lines, and entries become list items."""
    head, *parts = re.split(r"(?m)^(\w[\w ]*)\n-+\n", docstring)
    text = [head.strip()]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body.strip()}\n```"
        elif title != "Notes":
            entries = re.findall(r"(?m)^(\S.*)\n?((?:    .*\n?)*)", body)
            body = "\n".join(f"- `{name}`: {' '.join(words.split())}" for name, words in entries)
        text += [f"**{title}**", body.strip()]
    return re.sub(r"``(.+?)``", r"`\1`", "\n\n".join(text))


def signature(function: object) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def has_probabilities(owner: type) -> bool:
    return "probability" in signature(owner) or hasattr(owner(), "predict_proba")


def methods(owner: type) -> str:
    """List the public methods that svmkit defines, with the first line of each docstring."""
    lines = [
        f"- `{name}{signature(member)}`: {markdown(inspect.getdoc(member).splitlines()[0])}"
        for name, member in inspect.getmembers(owner, inspect.isroutine)
        if (name == "__call__" or not name.startswith("_"))
        and getattr(member, "__module__", "").startswith("svmkit")
        and ("proba" not in name or has_probabilities(owner))
    ]
    return "\n\n**Methods**\n\n" + "\n".join(lines) if lines else ""


def reference() -> str:
    index, pages = [], []
    for module in map(import_module, MODULES):
        links = []
        for name in sorted(module.__all__):
            member, title = getattr(module, name), f"{module.__name__}.{name}"
            links.append(f"[{name}](#{title.replace('.', '').lower()})")
            page = (
                f"## {title}\n\n`{name}{signature(member)}`\n\n{markdown(inspect.getdoc(member))}"
            )
            pages.append(page + (methods(member) if inspect.isclass(member) else ""))
        index.append(f"- `{module.__name__}`: {', '.join(links)}")
    head = "# API reference\n\n`make api` writes this page from the docstrings."
    return "\n\n".join([head, "\n".join(index), *pages]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
