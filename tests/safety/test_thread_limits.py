"""Others' limits on threads are honoured, ours leaves theirs alone, and small calls start none."""

import os
import sys
import threading
from importlib.util import find_spec

import cases
import numpy as np
import pytest
from children import printed, returned
from paths import FORCED, running, team_of

import pxops as px
from pxops import _config
from pxops._cpu import _system, _team

pytestmark = pytest.mark.skipif(not _team.HAS_OPENMP, reason="built without OpenMP")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def limit_and_team():
    """The limit that pxops reports, and the team that it then takes for a job of many chunks."""
    _team.force(True)
    try:
        return px.get_num_threads(), team_of(px.Mask, np.ones(2**23, bool))
    finally:
        _team.force(False)


def cores():
    return min(len(os.sched_getaffinity(0)), _system.quota() or sys.maxsize)


def under_narrowed_affinity():
    seen = [px.get_num_threads() == cores()]
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    seen.append(limit_and_team())
    px.set_num_threads(3)
    return [*seen, limit_and_team()]


@on_linux
def test_cpu_affinity_at_the_time_of_the_call():
    assert returned(under_narrowed_affinity) == [True, (1, 1), (3, 3)]


@on_linux
def test_omp_num_threads():
    assert returned(limit_and_team, OMP_NUM_THREADS="1") == (1, 1)
    limit, team = returned(limit_and_team, OMP_NUM_THREADS=str(cores() + 5))
    assert team <= limit == cores()


def test_threadpoolctl():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    default = px.get_num_threads()
    with threadpoolctl.threadpool_limits(1, "openmp"):
        assert limit_and_team() == (1, 1)
        with running(FORCED):
            assert px.get_num_threads() == FORCED.threads
    assert px.get_num_threads() == default


def test_our_limit_leaves_other_libraries_alone():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    counters = [lambda: [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]]
    if find_spec("torch"):
        counters.append(pytest.importorskip("torch").get_num_threads)
    before = [count() for count in reversed(counters)]
    for threads in (1, 5):
        with running(FORCED._replace(threads=threads)):
            assert [count() for count in reversed(counters)] == before


def test_our_limit_holds_for_every_thread_and_serial_for_one():
    seen = []

    def look():
        seen.append(team_of(px.Mask, np.ones(2**20, bool)))

    with running(FORCED):
        with _config.serial():
            look()
            thread = threading.Thread(target=look)
            thread.start()
            thread.join()
        look()
    assert seen == [1, FORCED.threads, FORCED.threads]


def threads_started_by(shape):
    px.set_num_threads(4)
    calls = [case for layout in ("c", "stepped") for case in cases.calls("f4", shape, layout)]
    before = len(os.listdir("/proc/self/task"))
    for case in calls:
        case.run()
    return _team.regions(), len(os.listdir("/proc/self/task")) - before


@on_linux
def test_small_calls_start_no_thread():
    assert returned(threads_started_by, (25, 40)) == (0, 0)


def team_of_a_large_call():
    px.set_num_threads(2)
    x = np.ones(2**22, np.float32)
    return team_of(px.concatenate, [x, x])


def test_the_first_large_call_uses_threads():
    assert returned(team_of_a_large_call) == 2


def version_1(group, quota):
    folder = f"sys/fs/cgroup/cpu{group}"
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


def version_2(group, quota):
    return {f"sys/fs/cgroup{group}/cpu.max": f"{quota} 100000\n"}


@on_linux
@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, None),
        ("0::/", version_2("", "max"), None),
        ("0::/", version_2("", 200000), 2),
        ("0::/", version_2("", 250000), 3),
        ("0::/", version_2("", 1000), 1),
        ("0::/", version_2("", "garbled"), None),
        ("0::/a/b", version_2("/a/b", 300000), 3),
        ("0::/a/b", version_2("/a/b", "max") | version_2("/a", 200000), 2),
        ("0::/a/b", version_2("/a/b", 800000) | version_2("/a", 200000), 2),
        ("0::/seen/from/the/host", version_2("", 400000), 4),
        ("4:memory:/\n3:cpu,cpuacct:/", version_1("", -1), None),
        ("4:memory:/\n3:cpu,cpuacct:/", version_1("", 150000), 2),
        ("5:cpuset:/other\n3:cpu,cpuacct:/a\n0::/", version_1("/a", 300000), 3),
        ("3:cpu,cpuacct:/docker/0123", version_1("", 100000), 1),
    ],
)
def test_cgroup_quotas(tmp_path, groups, files, expected):
    listed = {} if groups is None else {"proc/self/cgroup": groups + "\n"}
    for name, text in (listed | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _system.quota(str(tmp_path)) == expected


@on_linux
def test_the_quota_limits_the_threads():
    code = """
import builtins, io
files = {"/proc/self/cgroup": b"0::/", "/sys/fs/cgroup/cpu.max": b"50000 100000"}
real = builtins.open
builtins.open = lambda path, *rest, **options: (
    io.BytesIO(files[path]) if path in files else real(path, *rest, **options)
)
import pxops
within_quota = pxops.get_num_threads()
pxops.set_num_threads(2)
print((within_quota, pxops.get_num_threads()))
"""
    assert printed(code) == (1, 2)
