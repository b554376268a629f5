"""The `pxops` command, and the workloads behind `pxops bench`."""

import inspect
import subprocess
import sys
from importlib.metadata import entry_points

import numpy as np
import pytest

import pxops as px
from pxops._cli import _bench, main
from pxops._cli._workloads import WORKLOADS

QUICK = ["--size", "100", "--seconds", "0.001"]


def rows(output):
    cells = [line.split() for line in output.splitlines()]
    return [row for row in cells if row and row[0] in WORKLOADS]


def test_every_function_and_mask_method_has_a_workload():
    settings = {"Mask", "get_num_threads", "set_num_threads", "show_config"}
    settings |= {"patch_numpy", "unpatch_numpy", "numpy_is_patched"}
    methods = [name for name, _ in inspect.getmembers(px.Mask, callable) if name[0] != "_"]
    # `all` is the same work as `any`, and `reshape` reads no elements.
    methods = set(methods) - {"all", "reshape"}
    assert set(px.__all__) - settings | {f"Mask.{name}" for name in methods} <= set(WORKLOADS)


@pytest.mark.parametrize("size", [1, 7, 1000, 100_003])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_runs_on_kernels_and_agrees_with_numpy(name, size, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    workload = WORKLOADS[name]
    arguments = workload.arguments(size)
    assert workload.agrees(workload.pxops(*arguments), workload.numpy(*arguments))


@pytest.mark.parametrize(
    "wrong",
    [
        (np.ones(2), np.float64(1.001)),
        (np.array([1, 1 + 1e-9]), np.float64(1)),
        (np.ones(2, np.float32), np.float64(1)),
        (np.ones((1, 2)), np.float64(1)),
        (np.ones(2),),
    ],
    ids=["sum", "value", "dtype", "shape", "count"],
)
def test_the_check_sees_each_kind_of_difference(wrong):
    workload, expected = WORKLOADS["masked_fill_grad"], (np.ones(2), np.float64(1))
    assert workload.agrees(expected, expected)
    assert not workload.agrees(wrong, expected)


def test_bench_prints_a_right_row_for_each_workload(capsys):
    assert main(["bench", *QUICK]) == 0
    printed = rows(capsys.readouterr().out)
    assert [(row[0], row[-1]) for row in printed] == [(name, "right") for name in WORKLOADS]


def test_bench_prints_both_times_and_their_ratio_for_a_loss(capsys, monkeypatch):
    def clock(call, budget):
        return 2e-6 if call.func is np.where else 8e-6

    monkeypatch.setattr(_bench, "seconds_per_call", clock)
    assert main(["bench", "where", *QUICK]) == 0
    output = capsys.readouterr().out
    assert rows(output)[0][-6:] == ["2", "us", "8", "us", "0.25", "right"]
    assert "slower than NumPy in 1 of 1" in output


def test_a_wrong_result_is_shown_and_fails_the_command(capsys, monkeypatch):
    swapped = WORKLOADS["where"]._replace(pxops=lambda mask, x, y: px.where(mask, y, x))
    monkeypatch.setitem(WORKLOADS, "where", swapped)
    assert main(["bench", "where", "stack", *QUICK]) == 1
    assert [row[-1] for row in rows(capsys.readouterr().out)] == ["WRONG", "right"]


def test_threads_sets_the_limit(capsys):
    try:
        assert main(["bench", "where", "--threads", "1", *QUICK]) == 0
    finally:
        px.set_num_threads(None)
    assert "thread limit 1." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "required"),
        (["bench", "wher"], "'wher' is not one of where,"),
        (["bench", "--size", "0"], "not a positive number"),
        (["bench", "--size", "many"], "not a positive number"),
        (["bench", "--size", "1.5"], "not a whole number"),
        (["bench", "--size", "1e30"], "not a whole number"),
        (["bench", "--seconds", "nan"], "not a positive number"),
        (["bench", "--threads", "-1"], "not a positive number"),
    ],
)
def test_bad_arguments_are_refused_before_any_output(arguments, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    printed = capsys.readouterr()
    assert words in printed.err
    assert not printed.out


def test_a_size_beyond_memory_is_a_message(capsys):
    assert main(["bench", "where", "--size", "1e15"]) == 1
    assert "smaller --size" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(4.2e-7, "420 ns"), (9.996e-7, "1 us"), (0.01234, "12.3 ms"), (2.5, "2.5 s")],
)
def test_duration(seconds, text):
    assert _bench.duration(seconds) == text


def test_python_m_info_prints_the_configuration(tmp_path):
    command = [sys.executable, "-m", "pxops", "info"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    printed = dict(line.split(":", 1) for line in output.stdout.splitlines())
    assert printed.keys() == px.show_config(mode="dicts").keys()
    assert printed["isa"].strip() in px.show_config(mode="dicts")["isas"]


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe gives EINVAL there, not EPIPE")
def test_a_closed_pipe_gives_no_traceback(tmp_path):
    command = [sys.executable, "-m", "pxops", "bench", *QUICK]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_installed_command_is_main():
    commands = entry_points(group="console_scripts", name="pxops")
    if not commands:
        pytest.skip("pxops is imported from a checkout that pip has not installed")
    assert commands["pxops"].load() is main
