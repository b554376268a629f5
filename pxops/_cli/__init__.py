"""The `pxops` command."""

import sys
from collections.abc import Sequence

from pxops._cli._run import run


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    is_profiled = words[1:2] == ["--profile"]
    program = words[1 + is_profiled :]
    if words[:1] == ["run"] and program not in ([], ["-h"], ["--help"], ["--"], ["-m"], ["-c"]):
        return run(program, is_profiled)
    # Only now, since under `python -m` the program's `statistics.py` would hide the library's.
    from pxops._cli._commands import execute

    return execute(words)
