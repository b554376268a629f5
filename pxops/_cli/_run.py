"""`pxops run`: what `python` does with a script, `-m`, `-c` or `-`, under the patch."""

from __future__ import annotations

import builtins
import marshal
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from importlib.util import MAGIC_NUMBER
from types import CodeType, ModuleType, TracebackType
from typing import Any

from pxops._patch import patch_numpy

_PYC_HEADER = 16
# The interpreter itself calls this for `-m` and for folders, so even its frames are the same.
_run_module = runpy._run_module_as_main  # type: ignore[attr-defined]


def run(target: str, arguments: list[str]) -> int:
    """`target` is a path or `-`, or `-m` or `-c` with its value first in `arguments`.

    The patch stays on, for the program's threads and exit handlers.
    """
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    sys.modules["__main__"] = main
    value = arguments.pop(0) if target in ("-m", "-c") else ""
    sys.argv = [target, *arguments]
    if not sys.flags.safe_path:
        del sys.path[0]
    patch_numpy()
    try:
        return _execute(target, value, vars(main))
    except SystemExit:
        raise
    except BaseException:
        _hide_our_frames()
        raise


def _execute(target: str, value: str, scope: dict[str, Any]) -> int:
    path = os.path.join(os.getcwd(), target) if target != "." else os.getcwd()
    if target == "-m":
        _search_first(os.getcwd())
        _run_module(value)
    elif target == "-c":
        _search_first("")
        exec(compile(value, "<string>", "exec", dont_inherit=True), scope)
    elif target == "-":
        _search_first("")
        exec(_compiled(sys.stdin.buffer.read(), "<stdin>", scope), scope)
    elif pkgutil.get_importer(path) is not None:
        sys.path.insert(0, path)
        _run_module("__main__", alter_argv=False)
    else:
        try:
            with open(path, "rb") as file:
                source = file.read()
        except OSError as error:
            reason = f"[Errno {error.errno}] {error.strerror}"
            print(f"pxops: can't open file {path!r}: {reason}", file=sys.stderr)
            return 2
        _search_first(os.path.dirname(os.path.realpath(path)))
        loader = SourcelessFileLoader if source.startswith(MAGIC_NUMBER) else SourceFileLoader
        scope["__loader__"] = loader("__main__", path)
        exec(_compiled(source, path, scope), scope)
    return 0


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _compiled(source: bytes, path: str, scope: dict[str, Any]) -> CodeType:
    scope.update(__file__=path, __cached__=None)
    if source.startswith(MAGIC_NUMBER):
        return marshal.loads(source[_PYC_HEADER:])  # type: ignore[no-any-return]
    return compile(source, path, "exec", dont_inherit=True)


def _hide_our_frames() -> None:
    """From the report of the exception that is on its way up. The interpreter does the rest."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        rest = frames
        while frames is not None:
            if frames.tb_frame.f_globals is globals():
                rest = frames.tb_next
            frames = frames.tb_next
        sys.excepthook, sys.last_traceback = report, rest
        report(kind, error.with_traceback(rest), rest)

    sys.excepthook = hook
