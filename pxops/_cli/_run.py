"""`pxops run`: start the interpreter itself, with `PXOPS_PATCH=1`."""

import os
import site
import sys

import pxops
from pxops._patch import _startup


def run(program: list[str], is_profiled: bool) -> int:
    """`program` holds the words that would follow `python`."""
    variables = {**os.environ, "PXOPS_PATCH": "1", _startup.PROFILE: "1" * is_profiled}
    folders = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    if not any(os.path.isfile(os.path.join(folder, "pxops.pth")) for folder in folders):
        # After `pip install --target`, or in a clone.
        paths = os.path.join(os.path.dirname(_startup.__file__), "_site"), os.getenv("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    is_utf8_asked = "utf8" in sys._xoptions or "PYTHONUTF8" in os.environ
    if sys.flags.utf8_mode and not is_utf8_asked and os.getenv("LC_CTYPE") == "C.UTF-8":
        # Python has replaced the C locale. The next one is to find it too, and enter UTF-8 mode.
        variables["LC_CTYPE"] = "C"
    command = [sys.executable, *_interpreter_options(), *program]
    if sys.platform == "win32":
        if not sys.flags.safe_path:
            del sys.path[0]  # The program's own modules may have the names of these.
        import signal
        import subprocess

        # There `exec` ends this process at once. The console sends Ctrl-C to the child as well.
        signal.signal(signal.SIGINT, lambda *_: None)
        # A crash or Ctrl-C sets the top bit, and Python exits only with what fits a C long.
        return (subprocess.call(command, env=variables) + 2**31) % 2**32 - 2**31
    pxops._restore_affinity()  # type: ignore[attr-defined]
    os.execve(sys.executable, command, variables)


def _interpreter_options() -> list[str]:
    """The words before `-m pxops`, `-Impxops` or the command's path."""
    *options, target = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if sys.modules["__main__"].__package__ != "pxops":
        return options
    flags = (target if target.startswith("-") else options.pop()).partition("m")[0]
    return options + [flags] * (flags != "-")
