"""The public types: they describe the real signatures, and users' files pass `mypy --strict`."""

import ast
import inspect
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import pxops as px

PACKAGE = Path(px.__file__).parent
STUB = ast.parse((PACKAGE / "__init__.pyi").read_text("utf-8"))
ALIASES = {node.target.id: node.value for node in STUB.body if isinstance(node, ast.AnnAssign)}
CLASSES = {node.name: node for node in STUB.body if isinstance(node, ast.ClassDef)}
# Functions that share the overloads of another.
TWINS = {
    node.targets[0].id: node.value.id
    for node in STUB.body
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name)
}
USERS = Path(__file__).parent / "typed"


def declared(body):
    return [node for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]


def public(names):
    return {name for name in names if not name.startswith("_")}


def keywords(annotation):
    """The keys of the TypedDict that an annotation names, through `Unpack` and aliases."""
    if isinstance(annotation, ast.Subscript):
        is_unpack = annotation.value.id == "Unpack"
        return keywords(annotation.slice if is_unpack else annotation.value)
    if annotation.id in ALIASES:
        return keywords(ALIASES[annotation.id])
    own = CLASSES[annotation.id]
    inherited = [keywords(base) for base in own.bases if getattr(base, "id", "") in CLASSES]
    return [field.target.id for field in own.body] + [name for names in inherited for name in names]


def signature(node):
    """The signature of a stub, without its types, and with its shared keywords spelled out."""
    bare = ast.parse(f"def stub({ast.unparse(node.args)}): ...")
    if node.args.kwarg:
        arguments = bare.body[0].args
        arguments.kwarg = None
        for name in keywords(node.args.kwarg.annotation):
            arguments.kwonlyargs.append(ast.arg(name))
            arguments.kw_defaults.append(None)
        ast.fix_missing_locations(bare)
    for argument in ast.walk(bare):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    namespace = {}
    exec(compile(bare, "stub", "exec"), namespace)
    return inspect.signature(namespace["stub"])


MASK = CLASSES["Mask"]
# These take their types from NumPy's stubs.
IMPORTS = [alias for node in STUB.body if isinstance(node, ast.ImportFrom) for alias in node.names]
NUMPYS = {alias.name for alias in IMPORTS if alias.asname == alias.name}
FUNCTIONS = [(px, name, STUB) for name in px.__all__ if name not in {"Mask", *NUMPYS}]
METHODS = [(px.Mask, name, MASK) for name in sorted({node.name for node in declared(MASK.body)})]


def test_the_stub_declares_exactly_the_public_names():
    assert public(node.name for node in declared(STUB.body)) | {*TWINS, *NUMPYS} == set(px.__all__)
    assert public(node.name for node in declared(MASK.body)) == public(dir(px.Mask))
    assert (PACKAGE / "py.typed").exists()


@pytest.mark.parametrize(
    ("owner", "name", "scope"), FUNCTIONS + METHODS, ids=[c[1] for c in FUNCTIONS + METHODS]
)
def test_overloads_have_the_real_parameters(owner, name, scope):
    function = inspect.getattr_static(owner, name)
    function = getattr(function, "fget", None) or getattr(function, "__func__", function)
    real = list(inspect.signature(function).parameters.values())
    name = TWINS.get(name, name)
    overloads = [signature(node) for node in declared(scope.body) if node.name == name]
    assert max(len(overload.parameters) for overload in overloads) == len(real)
    for overload in overloads:
        for stub, actual in zip(overload.parameters.values(), real, strict=False):
            assert (stub.name, stub.kind) == (actual.name, actual.kind)
            assert stub.default is stub.empty or stub.default == actual.default


@pytest.mark.parametrize(
    "library",
    ["numpy", "dask", pytest.param("torch", marks=pytest.mark.slow)],
)
def test_a_users_file_passes_mypy_strict(library, tmp_path):
    for needed in ("mypy", library):
        pytest.importorskip(needed)
    # Only the stub is within reach, as the modules behind it are not part of the public types.
    (tmp_path / "pxops.pyi").write_bytes((PACKAGE / "__init__.pyi").read_bytes())
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--config-file=",
        "--cache-dir",
        os.devnull,
    ]
    user = USERS / f"with_{library}.py"
    run = subprocess.run([*command, user], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("library", ["numpy", "dask", "torch"])
def test_a_users_file_runs(library):
    pytest.importorskip(library)
    namespace = runpy.run_path(str(USERS / f"with_{library}.py"))
    assert type(namespace["selected"]) is type(namespace["x"])
