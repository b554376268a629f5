"""Imports run one way between the package's layers, in Python and in Cython."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

# The source, since an installed package has no Cython files.
PACKAGE = Path(__file__).parents[2] / "pxops"
# What each layer may import besides itself. "pxops" is the public API.
_BASE = {"_version", "_backend", "_rules"}
MAY_IMPORT = {
    "_version": set(),
    "_backend": set(),
    "_rules": set(),
    "_reference": _BASE,
    "_cpu": _BASE,
    "_cuda": _BASE,
    "_config": _BASE | {"_cpu"},
    "_ops": _BASE | {"_reference", "_cpu"},
    "_adapters": _BASE | {"_reference", "_cuda", "_config", "_ops"},
    "_patch": _BASE | {"_cpu", "_config", "_ops"},
    "pxops": _BASE | {"_config", "_ops", "_patch"},
    "paddle": _BASE | {"_ops", "_adapters", "pxops"},
    "_cli": {"_version", "_cpu", "_config", "_ops", "_patch", "pxops"},
    "__main__": {"_cli"},
}
CPU_MODULES = [
    *["system", "core", "team", "traversal", "planes", "layout", "casts", "operands"],
    *["masks", "bits", "selectors", "one_block", "packing", "tasks", "sums", "nan"],
    *["where", "masked_select", "masked_select_grad", "stack_grad", "diag_embed", "compare"],
    *["offsets", "take", "take_grad", "put"],
]
# Cython's statements are Python's but for the keyword, and its other syntax cannot be parsed.
STATEMENT = re.compile(
    r"^[ \t]*((?:from +[\w.]+ +c?import +(?:\([^)]*\)|[\w, *]+$))|c?import +[\w., ]+$)", re.M
)
INCLUDE = re.compile(r'^include "(.+)"', re.M)


def module_of(path, package):
    return ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def statements_in(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        return list(ast.walk(ast.parse(text)))
    text = re.sub(r" *#.*", "", re.sub(r'""".*?"""', "", text, flags=re.S))
    own = [ast.parse(line.replace("cimport", "import")).body[0] for line in STATEMENT.findall(text)]
    return own + [
        each for name in INCLUDE.findall(text) for each in statements_in(path.parent / name)
    ]


def import_graph(package):
    """Each module's imports from the package, also those inside functions."""
    paths = [path for path in package.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    graph = {module_of(path, package): set() for path in paths}
    for path in paths:
        names = set()
        for node in statements_in(path):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                folder = (
                    path.parents[node.level - 1].relative_to(package.parent).parts
                    if node.level
                    else ()
                )
                source = ".".join(filter(None, (*folder, node.module)))
                inner = (f"{source}.{alias.name}" for alias in node.names)
                names |= {name if name in graph else source for name in inner}
        module = module_of(path, package)
        graph[module] |= (names & graph.keys()) - {module}
    return graph


def layer_of(module):
    return module.split(".")[:2][-1]


def upward_imports(graph):
    return sorted(
        (module, name)
        for module, names in graph.items()
        for name in names
        if layer_of(name) not in MAY_IMPORT[layer_of(module)] | {layer_of(module)}
    )


def test_the_layers_have_an_order():
    assert set(TopologicalSorter(MAY_IMPORT).static_order()) == MAY_IMPORT.keys()


def test_each_layer_imports_only_what_it_may():
    graph = import_graph(PACKAGE)
    assert set(map(layer_of, graph)) <= MAY_IMPORT.keys()
    assert upward_imports(graph) == []


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph(PACKAGE)
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_the_cpu_back_ends_modules_import_only_those_before_them():
    graph = import_graph(PACKAGE)
    modules = [f"pxops._cpu._{name}" for name in CPU_MODULES]
    assert set(modules) == {module for module in graph if module.startswith("pxops._cpu.")}
    for index, module in enumerate(modules):
        assert {name for name in graph[module] if "._cpu." in name} <= set(modules[:index]), module


def test_the_cpu_back_ends_modules_have_short_interfaces():
    folder = PACKAGE / "_cpu"
    assert all(len(path.read_text().splitlines()) <= 150 for path in folder.glob("*.pxd"))
    assert len(list(folder.glob("*.pxi"))) <= 2


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.py", "import pxops._ops.b"),
        ("a.py", "from .._ops import b"),
        ("a.py", "def late():\n    from pxops._ops.b import name"),
        ("a.pyx", "cimport pxops._ops.b as b  # why"),
        ("a.pxd", "from pxops._ops.b cimport (\n    one,\n    two,\n)"),
        ("a.pyx", 'include "part.pxi"'),
    ],
)
def test_each_spelling_of_an_import_is_seen(tmp_path, name, line):
    files = {
        f"_rules/{name}": line,
        "_rules/part.pxi": "cdef late():\n    from pxops._ops import b",
        "_ops/b.py": "from pxops._rules import a",
    }
    for path, text in files.items():
        (tmp_path / "pxops" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pxops" / path).write_text(text)
    graph = import_graph(tmp_path / "pxops")
    assert upward_imports(graph) == [("pxops._rules.a", "pxops._ops.b")]
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()
