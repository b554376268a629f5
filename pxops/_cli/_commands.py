"""`pxops info`, `pxops bench`, and the help."""

import argparse
import math
import os
import sys

from pxops._cli import _bench
from pxops._cli._workloads import WORKLOADS
from pxops._config import set_num_threads, show_config
from pxops._version import __version__


def execute(words: list[str]) -> int:
    is_run = words[:1] == ["run"]
    options = _parser().parse_known_args(words)[0] if is_run else _parser().parse_args(words)
    if is_run:
        options.refuse("name a script, -m module, -c command or - for standard input")
    try:
        status = _report(options)
        sys.stdout.flush()
    except MemoryError as error:
        print(f"pxops: out of memory, try a smaller --size: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `pxops bench | head`. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _report(options: argparse.Namespace) -> int:
    if options.command == "info":
        show_config()
        return 0
    if options.threads:
        set_num_threads(options.threads)
    names = dict.fromkeys(options.names or WORKLOADS)
    return 0 if _bench.run(list(names), options.size or _bench.SIZES, options.seconds) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pxops")
    parser.add_argument("--version", action="version", version=f"pxops {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print the instruction set, thread limit and versions")
    summary = "run a Python program as python does, with NumPy patched"
    usage = "pxops run [-h] [--profile] [OPTIONS] (script | -m module | -c command | -) [ARGS]"
    runner = commands.add_parser("run", help=summary, description=summary, usage=usage)
    runner.add_argument(
        "--profile", action="store_true", help="print at exit what was taken over, where and why"
    )
    runner.set_defaults(refuse=runner.error)
    summary = "check each function against NumPy and time both"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.add_argument(
        "names", nargs="*", type=_workload, metavar="NAME", help="rows to run (default: all)"
    )
    bench.add_argument(
        "--size",
        type=_count,
        action="append",
        help="elements in the largest array, such as 1e6; may be repeated "
        f"(default: {' and '.join(map(str, _bench.SIZES))})",
    )
    bench.add_argument("--threads", type=_count, help="thread limit (default: the one in force)")
    bench.add_argument(
        "--seconds",
        type=_positive,
        default=_bench.SECONDS,
        help="time spent on each timing (default: %(default)s)",
    )
    return parser


def _workload(name: str) -> str:
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(WORKLOADS)}")
    return name


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return number


def _count(text: str) -> int:
    number = _positive(text)
    if not number.is_integer() or number > 1e15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1e15")
    return int(number)
