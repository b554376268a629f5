"""Fresh interpreters, for tests that change a whole process or could crash or hang it."""

import ast
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import pxops

_TESTS = Path(__file__).parent
_FOLDERS = [_TESTS / name for name in ("safety", "functions", "patch")]
_SEARCHED = (_TESTS, *_FOLDERS, Path(pxops.__file__).parents[1])
# Generous, since it only has to tell a hang from a slow machine.
_TIMEOUT = 300

# "qemu" or "wine", in the CI stages for other platforms.
EMULATOR = os.getenv("CI_EMULATOR")
UNDER_ASAN = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "__asan_init")


def python(code, **variables):
    """Run code with this pxops, and with no settings for it or OpenMP but `variables`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PXOPS_", "OMP_"))}
    environment = {**inherited, "PYTHONPATH": os.pathsep.join(map(str, _SEARCHED)), **variables}
    with subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-c", code],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as child:
        try:
            output, errors = child.communicate(timeout=_TIMEOUT)
        except BaseException:
            # Its own children would keep the pipes open.
            with contextlib.suppress(AttributeError, ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            raise
    return subprocess.CompletedProcess(child.args, child.returncode, output, errors)


def printed(code, **variables):
    """The Python literal on the last line that the code prints."""
    child = python(code, **variables)
    assert child.returncode == 0, f"{child.stdout[-2000:]}\n{child.stderr[-4000:]}"
    return ast.literal_eval(child.stdout.splitlines()[-1])


def returned(function, *args, **variables):
    """What a module-level function returns. Its arguments and its result are Python literals."""
    name = function.__name__
    # ml_dtypes is optional, and importing it would take most of a child's time.
    code = "import sys; sys.modules['ml_dtypes'] = None\n"
    code += f"from {function.__module__} import {name}; print(repr({name}(*{args!r})))"
    return printed(code, **variables)
