"""`PXOPS_PATCH=1`: when it patches, whom it reaches, and how it is installed."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from children import EMULATOR, printed, python

ROOT = Path(__file__).parents[2]
# It asks without importing pxops, which would hide a missing hook.
IS_PATCHED = "__import__('numpy') and 'pxops' in (m := __import__('sys').modules)"
IS_PATCHED += " and m['pxops'].numpy_is_patched()"
POOL = """
import multiprocessing
with multiprocessing.get_context({!r}).Pool(1) as pool:
    print(pool.apply(eval, [ASK]))
"""
LIBRARIES = ("joblib", "distributed", "ipykernel")
WORKERS = {
    "subprocess": "import subprocess, sys; subprocess.run([sys.executable, '-c', f'print({ASK})'])",
    "spawn": POOL.format("spawn"),
    "forkserver": POOL.format("forkserver"),
    "joblib": "from joblib import *; print(Parallel(2)([delayed(eval)(ASK, {})])[0])",
    "distributed": """
from distributed import Client, LocalCluster
with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
    with Client(cluster) as client:
        print(client.submit(eval, ASK, {}).result())
""",
    "ipykernel": """
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
try:
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)
    client.execute_interactive(f"print({ASK})", timeout=120)
finally:
    manager.shutdown_kernel(now=True)
""",
}


def under_run(code, *options):
    """Code that hands over to `pxops run -c code`."""
    words = ["-m", "pxops", "run", *options, "-c", code]
    return f"import subprocess, sys; sys.exit(subprocess.call(sys.orig_argv[:-2] + {words!r}))"


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind in LIBRARIES)) for kind in WORKERS]
)
def test_workers_are_patched(kind, tmp_path, monkeypatch):
    if kind in LIBRARIES:
        pytest.importorskip(kind)
    if sys.platform == "win32" and kind in ("forkserver", "ipykernel"):
        pytest.skip("needs Unix sockets")
    monkeypatch.chdir(tmp_path)
    homes = dict.fromkeys(["IPYTHONDIR", "JUPYTER_DATA_DIR"], str(tmp_path))
    assert printed(under_run(f"ASK = {IS_PATCHED!r}\n{WORKERS[kind]}"), **homes) is True


def test_nothing_is_imported_before_the_program_asks():
    code = "import sys; print(sorted(sys.modules))"
    assert printed(under_run(code)) == printed(code)


def test_the_patch_imports_nothing_that_a_program_could_shadow():
    code = "import __future__, numpy, sys; print(sorted(sys.modules))"
    more = set(printed(under_run(code, "--profile"))) - set(printed(code))
    assert more & sys.stdlib_module_names <= set(sys.builtin_module_names)


@pytest.mark.parametrize(
    "first",
    [
        "import pxops._ops",
        "import numpy.linalg",
        "import importlib.util; importlib.util.find_spec('numpy')",
        "from threading import *; (t := Timer(0, __import__, ['numpy'])).start(); t.join()",
    ],
)
def test_any_way_to_numpy_patches_once_and_leaves_its_loader(first):
    code = f"{first}\non = {IS_PATCHED}\nimport numpy, pxops; pxops.unpatch_numpy()\n"
    code += "print((on, pxops.numpy_is_patched(), type(numpy.__spec__.loader).__name__))"
    assert printed(under_run(code)) == (True, False, "SourceFileLoader")


def test_numpy_still_loads_where_pxops_does_not():
    child = python(under_run("import sys; sys.modules['pxops'] = None; import numpy; print(1)"))
    assert (child.returncode, child.stdout) == (0, "1\n")
    assert child.stderr.startswith("pxops: NumPy stays unpatched")


@pytest.mark.skipif(EMULATOR == "wine", reason="under Wine it hangs, without pxops too")
def test_a_sub_interpreter_may_import_numpy():
    pytest.importorskip("_testcapi")
    inner = "import warnings; warnings.simplefilter('ignore'); import numpy"
    code = f"import _testcapi, os; print(_testcapi.run_in_subinterp({inner!r}), flush=True)"
    code += "; os._exit(0)"
    assert printed(under_run(code)) == printed(code)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_openmp_does_not_bind_the_program_to_one_cpu():
    code = "import numpy, os; print(os.sched_getaffinity(0))"
    assert printed(under_run(code), OMP_PROC_BIND="true") == printed(code)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["git", "editable"])
def test_an_installation_brings_the_hook_and_takes_it_away(way, tmp_path):
    """From a git URL, pip builds a wheel and installs that."""
    pytest.importorskip("Cython")
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a clone")
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    venv.create(tmp_path / "venv")
    paths = sysconfig.get_paths("venv", dict.fromkeys(["base", "platbase"], tmp_path / "venv"))
    Path(paths["purelib"], "tools.pth").write_text("\n".join(site.getsitepackages()))
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PXOPS_", "PYTHON"))}

    def output(program, *words, **variables):
        command = [shutil.which(program, path=paths["scripts"]), *words]
        return subprocess.check_output(command, cwd=tmp_path, env=inherited | variables, text=True)

    def files():
        return {path for path in (tmp_path / "venv").rglob("*") if "__pycache__" not in path.parts}

    before, ask = files(), ("-c", f"print({IS_PATCHED})")
    source = ["-e", "./clone"] if way == "editable" else [f"git+{(tmp_path / 'clone').as_uri()}"]
    output("python", "-m", "pip", "install", "--no-build-isolation", "--no-index", *source)
    assert output("python", *ask) == output("python", *ask, PXOPS_PATCH="0") == "False\n"
    assert output("python", "-I", *ask, PXOPS_PATCH="1") == output("pxops", "run", *ask) == "True\n"
    assert output("pxops", "run", "-c", "import os; print(os.getenv('PYTHONPATH'))") == "None\n"
    output("python", "-m", "pip", "uninstall", "-y", "pxops")
    assert files() == before
