"""The thread limit, `show_config`, the environment variables, and what an import brings in."""

import platform
from pathlib import Path

import pytest
from children import printed, python
from paths import ISAS

import pxops as px
from pxops._cpu import _team

CONFIG = "import pxops; print(pxops.show_config('dicts'))"


@pytest.fixture(autouse=True)
def _reset_threads():
    yield
    px.set_num_threads(None)


def test_set_num_threads():
    default = px.get_num_threads()
    for count in (1, 3):
        px.set_num_threads(count)
        assert px.get_num_threads() == count
        assert px.show_config(mode="dicts")["threads"] == px.get_num_threads()
    px.set_num_threads(None)
    assert px.get_num_threads() == default


@pytest.mark.parametrize(
    ("count", "kind"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), ("2", TypeError)]
)
def test_a_bad_thread_count_changes_nothing(count, kind):
    px.set_num_threads(1)
    with pytest.raises(kind, match="set_num_threads"):
        px.set_num_threads(count)
    assert px.get_num_threads() == 1


def test_show_config(capsys):
    config = px.show_config(mode="dicts")
    assert config["isa"] in config["isas"]
    assert "scalar" in config["isas"]
    assert config["openmp"] is _team.HAS_OPENMP
    assert px.show_config() is None
    text = capsys.readouterr().out
    assert all(f"{key}:" in text for key in ("isa", "isas", "threads", "openmp"))
    assert ("without OpenMP" in text) == (not _team.HAS_OPENMP)
    with pytest.raises(ValueError, match="mode"):
        px.show_config("json")


def test_the_best_isa_is_the_default():
    config = printed(CONFIG)
    chosen = config["isa"]
    assert chosen != "scalar" or ISAS == ("scalar",)
    cpuinfo = Path("/proc/cpuinfo")
    if platform.machine() in ("aarch64", "arm64"):
        assert chosen == "neon"
    elif cpuinfo.exists():
        flags = set(cpuinfo.read_text().split())
        assert chosen == ("avx2" if "avx2" in flags else "scalar")
        assert config["avx512"] is ({"avx512_vbmi2", "avx512_vpopcntdq"} <= flags)


@pytest.mark.parametrize("isa", px.show_config(mode="dicts")["isas"])
def test_variables_set_the_isa_and_the_threads(isa):
    config = printed(CONFIG, PXOPS_ISA=isa, PXOPS_NUM_THREADS="3", OMP_NUM_THREADS="1")
    assert (config["isa"], config["threads"]) == (isa, 3)
    assert config["avx512"] is False


def test_avx512_can_be_asked_for_where_the_cpu_has_it():
    if "avx512" in ISAS:
        config = printed(CONFIG, PXOPS_ISA="avx512")
        assert (config["isa"], config["avx512"]) == ("avx2", True)
    else:
        assert "PXOPS_ISA='avx512' is not" in python("import pxops", PXOPS_ISA="avx512").stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PXOPS_ISA", "mmx"),
        ("PXOPS_ISA", "avx2" if "neon" in ISAS else "neon"),
        ("PXOPS_NUM_THREADS", "0"),
        ("PXOPS_NUM_THREADS", "many"),
    ],
)
def test_a_bad_variable_is_an_error_at_import(name, value):
    child = python("import pxops", **{name: value})
    assert child.returncode == 1
    assert name in child.stderr.splitlines()[-1]
    assert value in child.stderr.splitlines()[-1]


def test_strict_mode_from_the_start():
    child = python("import pxops; pxops.masked_select([None], [True])", PXOPS_STRICT="1")
    assert child.stderr.splitlines()[-1].startswith("NotImplementedError: masked_select")


def test_numpy_is_the_only_library_imported():
    code = """
import sys, numpy
before = set(sys.modules)
import pxops
pxops.where([True], [1.0], 2)
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(name for name in packages - sys.stdlib_module_names if "cython" not in name))
"""
    assert set(printed(code)) - {"numpy"} == {"pxops"}
