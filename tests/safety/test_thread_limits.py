"""Others' limits on threads are honoured, ours leaves theirs alone, and small calls start none."""

import os
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import cases
import numpy as np
import pytest
from children import EMULATOR, UNDER_ASAN, printed, returned
from paths import FORCED, running, team_of

import pxops as px
from pxops import _config
from pxops._cpu import _system, _team

with_openmp = pytest.mark.skipif(not _team.HAS_OPENMP, reason="built without OpenMP")
without_openmp = pytest.mark.skipif(_team.HAS_OPENMP, reason="built with OpenMP")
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


def with_our_limit(threads):
    px.set_num_threads(threads)
    return limit_and_team()


@with_openmp
@pytest.mark.skipif(sys.platform == "win32", reason="MSVC's OpenMP has no such limit")
def test_omp_thread_limit_caps_every_other():
    assert returned(with_our_limit, None, OMP_THREAD_LIMIT="1") == (1, 1)
    assert returned(with_our_limit, 8, OMP_THREAD_LIMIT="3") == (3, 3)


@without_openmp
@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT"])
def test_plain_threads_obey_openmps_variables_unless_told_otherwise(name):
    assert returned(with_our_limit, None, **{name: "1"}) == (1, 1)
    assert returned(with_our_limit, 3, **{name: "1"}) == (3, 3)


@with_openmp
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


def threads_now():
    return set(os.listdir("/proc/self/task"))


def teams_of_jobs():
    """Also whether the same workers serve jobs of several sizes."""
    px.set_num_threads(16)
    # With more threads than cores, the governor would soon step in.
    _team.spare_seconds = lambda: 1000 * time.monotonic()
    x, teams, threads = np.ones(2**22, np.float32), [], []
    for size in (2**22, 2**19, 2**20, 2**22):
        out = np.ones(2 * size, np.float32)
        while (team := team_of(px.concatenate, [x[:size], x[:size]], 0, out)) == 1:
            pass
        teams.append(team)
        threads.append(threads_now())
    return teams, threads[-1] >= threads[0]


@on_linux
@with_openmp
def test_jobs_get_teams_of_their_size_from_one_set_of_workers():
    assert returned(teams_of_jobs) == ([16, 6, 9, 16], True)


def settled(before, most):
    """How many threads are new, once those that are ending have had the time to."""
    deadline = time.monotonic() + 20
    while (count := len(threads_now() - before)) > most and time.monotonic() < deadline:
        time.sleep(0.01)
    return count


def workers_left_by(callers, pool):
    """While the callers live and after they have ended, for two generations of them."""
    px.set_num_threads(4)
    _team.force(True)
    before, one_at_a_time = threads_now(), threading.Lock()
    # LLVM's runtime keeps the workers of ended threads for later teams.
    pooled = 12 if "/libomp" in Path("/proc/self/maps").read_text() else 0
    all_done, teams, counts = threading.Barrier(callers + 1), set(), []

    def call():
        with one_at_a_time:
            teams.add(team_of(px.Mask, np.ones(2**20, bool)))
        all_done.wait()
        all_done.wait()

    teams.add(team_of(px.Mask, np.ones(2**20, bool)))
    for _ in range(2):
        for _ in range(callers):
            threading.Thread(target=call).start()
        all_done.wait()
        counts.append(settled(before, callers + 2 * pool + pooled) - callers)
        all_done.wait()
        counts.append(settled(before, pool + pooled))
    return teams, counts, pooled


@on_linux
@with_openmp
def test_only_the_main_thread_and_one_other_keep_workers():
    teams, counts, pooled = returned(workers_left_by, 64, 3)
    assert teams == {4}
    assert all(own <= n <= own + pooled for n, own in zip(counts, [6, 3, 6, 3], strict=True))


def pools_of(callers):
    """The main thread's, and how many each of two generations of callers has."""
    all_asked, counts = threading.Barrier(callers), []

    def ask(answers):
        answers.append(_team.owns_pool())
        all_asked.wait()

    deadline = time.monotonic() + 20
    while len(counts) < 2 and time.monotonic() < deadline:
        answers = []
        threads = [threading.Thread(target=ask, args=(answers,)) for _ in range(callers)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        # A thread gives up its pool a moment after it has been joined.
        counts += [sum(answers)] * any(answers)
    return _team.owns_pool() or _system.may_be_forked(), counts


@with_openmp
def test_one_other_thread_at_a_time_has_a_pool():
    assert returned(pools_of, 6) == (True, [1, 1])


@on_linux
@without_openmp
def test_plain_threads_serve_every_caller_and_end_with_the_call():
    assert returned(workers_left_by, 8, 0) == ({4}, [0] * 4, 0)


def small_teams_in_a_large_pool():
    px.set_num_threads(16)
    _team.spare_seconds = lambda: 1000 * time.monotonic()
    _team.pool_for(16, 16)
    x, teams, results = np.arange(2**19, dtype="f8").reshape(-1, 64), set(), []

    def call():
        results.append(px.where_grad(x > 9, x, x[0], x, needs=[False, True])[1])
        results.append(px.masked_select(x, x > 9))

    while len(results) < 40 or not teams - {1}:
        teams.add(team_of(call))
    assert all(np.array_equal(sums, (x * (x <= 9)).sum(0)) for sums in results[::2])
    assert all(np.array_equal(kept, x[x > 9]) for kept in results[1::2])
    return max(teams)


@with_openmp
def test_no_turn_is_lost_to_workers_that_sit_out():
    assert 1 < returned(small_teams_in_a_large_pool) < 16


def teams_under(name, room):
    """Teams that shrink and grow again, so that workers are started more than once."""
    import resource

    x, teams, counts, before = np.ones(2**20, np.float32), [], set(), threads_now()
    if name == "RLIMIT_AS":
        with open("/proc/self/statm") as file:
            room += int(file.read().split()[0]) * resource.getpagesize()
    else:
        # The limit counts all of a user's threads, and does not hold for root.
        os.setuid(2**20 + os.getpid())
        room += len(before)
    resource.setrlimit(getattr(resource, name), (room, room))
    _team.force(True)
    for threads in (8, 3, 16, 2, 8) * 4:
        px.set_num_threads(threads)
        teams.append(team_of(lambda: counts.add(int(px.count_nonzero(x)))))
        if not _team.HAS_OPENMP:
            settled(before, 0)
    assert counts == {x.size}
    return min(teams), max(teams)


@on_linux
@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs to change user")
@pytest.mark.skipif(UNDER_ASAN, reason="ASan starts a thread at exit")
@pytest.mark.parametrize("room", [0, 1, 2, 3, 5, 9])
def test_a_limit_on_threads_costs_only_speed(room):
    fewest, most = returned(teams_under, "RLIMIT_NPROC", room)
    assert (1 if room < 2 else 2) <= fewest <= most <= room + 1


@on_linux
@with_openmp
@pytest.mark.skipif(UNDER_ASAN, reason="ASan reserves terabytes")
@pytest.mark.skipif(EMULATOR == "qemu", reason="qemu ignores RLIMIT_AS")
@pytest.mark.parametrize(
    ("name", "size"),
    [("OMP_STACKSIZE", "4G"), ("OMP_STACKSIZE", " 4096 m "), ("GOMP_STACKSIZE", "4194304")],
)
def test_stacks_that_do_not_fit_cost_only_speed(name, size):
    assert returned(teams_under, "RLIMIT_AS", 2**30, **{name: size}) == (1, 1)


def shares_a_cpu_with_its_worker():
    before = threads_now()
    with_our_limit(2)
    (worker,) = threads_now() - before
    return bool(os.sched_getaffinity(int(worker)) & os.sched_getaffinity(0))


@on_linux
@with_openmp
def test_the_second_thread_is_not_bound_to_the_callers_core():
    is_shared = returned(shares_a_cpu_with_its_worker, OMP_PROC_BIND="true")
    assert is_shared == (len(os.sched_getaffinity(0)) == 1)


HIDDEN_FLAGS = """
import builtins, forking
real = builtins.open
forking.hide_the_fork(0)
import pxops
builtins.open = real
"""


@pytest.mark.parametrize("owns_a_pool", [True, False])
def test_a_call_while_python_shuts_down(owns_a_pool):
    code = "" if owns_a_pool else HIDDEN_FLAGS
    code += """
import os, numpy as np, pxops as px
class Late:
    def __init__(self):
        self.x = np.ones(2**23, "f4")[::2]
        self.mask, self.select, self.write = px.Mask(self.x), px.masked_select, os.write
    def __del__(self):
        self.write(1, b"%d" % self.select(self.x, self.mask).size)
px.set_num_threads(3)
late = Late()
px.masked_select(late.x, late.mask)
"""
    assert printed(code) == 2**22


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
