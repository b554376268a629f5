"""Write docs/api.md from the docstrings of the installed pxops: `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path

import pxops as px

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

<!-- Made from the docstrings by `python docs/make_api.py`. Edit those, not this page. -->

The [rules](rules.md) for dtypes, layouts, `out=` and errors hold for every function.

```pycon
>>> import numpy as np
>>> import pxops as px
```"""
# The modules that define public names, in the order of the page.
SECTIONS = {
    "pxops._ops._choose": "Choose",
    "pxops._ops._select": "Select elements",
    "pxops._ops._compress": "Select slices",
    "pxops._ops._take": "Take by index",
    "pxops._ops._reduce": "Sum and average",
    "pxops._ops._nan": "Skip NaN",
    "pxops._ops._nonzero": "Find and count",
    "pxops._ops._join": "Join and split",
    "pxops._ops._diagonal": "Diagonals",
    "pxops": "Packed masks",
    "pxops._patch": "Patching NumPy",
    "pxops._config": "Settings",
}


def call_form(name, member):
    if isinstance(member, property):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    # A sentinel stands for "not given".
    return name + re.sub(r"<object object at \w+>", "...", str(inspect.Signature(parameters)))


def entry(name, member):
    prose, prompt, example = inspect.getdoc(member).partition(">>>")
    parts = [f"### {name}", f"```text\n{call_form(name, member)}\n```", prose.strip()]
    if example:
        parts.append(f"```pycon\n{prompt}{example}\n```")
    return "\n\n".join(parts)


def members():
    """Each public name, with its object and its section."""
    for name in px.__all__:
        member = getattr(px, name)
        section = SECTIONS[member.__module__]
        yield name, member, section
        if inspect.isclass(member):
            for attribute in vars(member):
                if not attribute.startswith("_"):
                    yield f"{name}.{attribute}", getattr(member, attribute), section


def page():
    contents, body = ["| Section | Names |", "|---|---|"], []
    for title in SECTIONS.values():
        found = {name: member for name, member, section in members() if section == title}
        links = [f"[`{name}`](#{name.lower().replace('.', '')})" for name in found]
        contents.append(f"| {title} | {', '.join(links)} |")
        body += [f"## {title}", *map(entry, found, found.values())]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
