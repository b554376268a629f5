"""`pxops run` against `python`, and its profile."""

import os
import py_compile
import re
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import pxops

SHOW = """
import pickle, sys, __main__
class Own: pass
print(sys.argv, sys.path, vars(__main__) is globals(), sorted(globals()), type(__builtins__))
print(globals().get("__file__"), __package__, __spec__ and __spec__.name, type(__loader__))
print(type(pickle.loads(pickle.dumps(Own()))), repr(sys.stdin.read()))
"""
FILES = {
    "show.py": SHOW,
    "tool/__init__.py": "import sys; print(sys.argv)",
    "tool/__main__.py": SHOW,
    "fails.py": "def f():\n    try: 1 / 0\n    except Exception: raise KeyError(2)\nf()",
    "hooked.py": "import sys\nsys.excepthook = lambda k, e, t: print(t.tb_lineno, t.tb_next)\n1/0",
    "broken.py": "total = (1,\n",
    "statistics.py": "print('our statistics')",
    "signal.py": "print('our signal')",
    "own.py": "import numpy, signal, statistics",
    "limit.py": "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; import numpy\n"
    "print(os.path.isdir(tasks := '/proc/self/task') and len(os.listdir(tasks)))",
    "flags.py": "import sys; print(sys.flags, sys._xoptions, sys.warnoptions, sys.orig_argv[-1])",
    "latin.py": "# coding: latin-1\nprint(ascii('\xe9'))",
}
MASKS = """\
import numpy as np
x = np.arange(1e6)
for _ in range(3):
    x[x % 2 > 0] = 0
total = np.nansum(x) + np.select([x > 0], [x])[2]
x[:9][x[:9] > 0]
x.astype(object)[x > 5]
np.copyto(x, x[::-1], where=x < 5)
i = np.arange(10**6)[::-1]
x.reshape(-1, 2)[i // 2], x.reshape(-1, 2).take(i // 2, 0), x[i[:9]]
np.add.at(np.zeros((10**6, 2)), i, 1.0)
print(total)
raise SystemExit(4)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "tool").mkdir()
    for name, text in {**FILES, "masks.py": MASKS}.items():
        (folder / name).write_text(text, "latin-1")
    py_compile.compile(folder / "show.py", folder / "compiled.pyc")
    zipapp.create_archive(folder / "tool", folder / "tool.pyz")
    return folder


def run(folder, *words, stdin="print('from stdin', __file__, __import__('sys').argv)", **more):
    environment = {**os.environ, "PYTHONPATH": str(Path(pxops.__file__).parents[1]), **more}
    child = subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env=environment,
        input=stdin,
        text=True,
        capture_output=True,
    )
    return child.returncode, child.stdout, child.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["show.py", "--profile", "--", "-h", "-m", ""],
        ["--", "tool/__main__.py"],
        ["compiled.pyc"],
        ["tool", "a"],
        ["tool.pyz"],
        ["-m", "tool", "--version"],
        ["-mshow"],
        ["-c", SHOW, "a"],
        ["-", "a"],
        ["latin.py"],
        ["fails.py"],
        ["-m", "fails"],
        ["-m", "missing"],
        ["hooked.py"],
        ["broken.py"],
        ["own.py"],
        ["limit.py"],
        ["missing.py"],
        ["-O", "-X", "utf8", "flags.py"],
        ["-c", "import os; os.kill(os.getpid(), 15)"],
        ["masks.py"],
        ["-c", "raise SystemExit('words')"],
        ["-c", "import atexit; atexit.register(lambda: print(__name__))"],
    ],
    ids=lambda words: " ".join(words)[:30].replace("\n", " "),
)
def test_it_behaves_as_python(words, folder):
    assert run(folder, "-m", "pxops", "run", *words) == run(folder, *words)


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (["-P", "-m", "pxops"], ["-P"]),
        (["-X", "dev", "-Wonce", "-m", "pxops"], ["-X", "dev", "-Wonce"]),
        (["-Bum", "pxops"], ["-Bu"]),
        (["-qmpxops"], ["-q"]),
    ],
)
def test_the_interpreters_options_hold(ours, plain, folder):
    assert run(folder, *ours, "run", "flags.py") == run(folder, *plain, "flags.py")


def test_the_c_locale_gives_the_same_encoding(folder):
    locale = {"LC_ALL": "", "LC_CTYPE": "", "LANG": "C"}
    assert run(folder, "-mpxops", "run", "flags.py", **locale) == run(folder, "flags.py", **locale)


def test_an_interrupt_ends_it_as_it_ends_python(folder):
    (folder / "stop.py").write_text("raise KeyboardInterrupt")
    assert run(folder, "-m", "pxops", "run", "stop.py") == run(folder, "stop.py")


def test_the_patch_lasts_to_the_exit_handlers(folder):
    code = "import atexit, pxops; atexit.register(lambda: print(pxops.numpy_is_patched()))"
    assert run(folder, "-m", "pxops", "run", "-c", code) == (0, "True\n", "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a script"),
        (["--profile", "-m"], "name a script"),
        (["--fast", "show.py"], "nknown option"),
    ],
)
def test_a_wrong_command_is_status_2(words, message, tmp_path):
    status, output, errors = run(tmp_path, "-m", "pxops", "run", *words)
    assert (status, output) == (2, "")
    assert message in errors


def test_the_profile_says_what_happened_to_each_line(folder):
    status, output, errors = run(folder, "-m", "pxops", "run", "--profile", "masks.py")
    assert (status, output) == run(folder, "masks.py")[:2]
    assert re.match(r"pxops: the program took [\d.]+ s; without pxops, about [\d.]+ s", errors)
    rows = {" ".join(re.sub(r"\d+\.\d", "", line).split()) for line in errors.splitlines()}
    assert rows >= {
        "masks.py:4 x[mask] = v 3 taken over",
        "masks.py:5 nansum 1 taken over",
        "masks.py:5 copyto numpy select 1 taken over",
        "masks.py:6 x[mask] 1 left to NumPy: small",
        "masks.py:7 x[mask] 1 left to NumPy: dtype object",
        "masks.py:8 copyto 1 left to NumPy: overlap",
        "masks.py:10 x[indices] 1 taken over",
        "masks.py:10 take 1 taken over",
        "masks.py:10 x[indices] 1 left to NumPy: small",
        "masks.py:11 add.at 1 taken over",
    }


PEAKS = """
import numpy as np, tracemalloc
x = np.ones((2048, 2048)); m = np.resize([True, False, True], x.shape); v = x[m]; peaks = []
i, j = m.nonzero()
lines = "x[m]", "x[m] = v", "np.where(m, x, 0)", "m.nonzero()", "np.stack([m, m], 2)"
for line in *lines, "x[i, j]", "x[i, j] = v", "x.take(j)":
    tracemalloc.start(); exec(line)
    peaks += [tracemalloc.get_traced_memory()[1]]; tracemalloc.stop()
print(*peaks)
"""


def test_the_profile_does_not_raise_the_peak_of_memory(folder):
    plain, profiled = (
        run(folder, "-mpxops", "run", *more, "-c", PEAKS) for more in ([], ["--profile"])
    )
    assert profiled[2].count("taken over\n") >= 8
    for before, after in zip(plain[1].split(), profiled[1].split(), strict=True):
        assert int(after) < int(before) + (4 << 20)


def test_only_the_first_process_prints_a_profile(folder):
    code = "import numpy, os, sys; os.system(f'{sys.executable} masks.py')"
    assert run(folder, "-mpxops", "run", "--profile", "-c", code)[2].count("pxops:") == 1
