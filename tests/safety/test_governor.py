"""When threads are used, on a made-up clock. Each child starts with a new governor."""

import pytest
from children import returned

from pxops._cpu import _team


def threaded_share(serial, threaded, calls, gap=0):
    """Of calls that take `serial` seconds alone and `threaded(i, streak)` on two threads.

    Also gives their time over what one thread would have taken.
    """
    # No core is ever seen to be free, so only work repays a loss.
    _team.spare_seconds = lambda: 0.0
    now, used, streak = 1.0, 0, 0
    for call in range(calls):
        start = now = now + gap
        if _team.affordable(2, now) == 2:
            now += threaded(call, streak)
            used, streak = used + 1, streak + 1
            _team.record_region(start, now, serial)
        else:
            now, streak = now + serial, 0
            _team.record_serial(start, now)
    return used / calls, (now - 1 - gap * calls) / (serial * calls)


def after_a_bad_start():
    def threaded(call, streak):
        return 4e-3 if call < 3 else 100e-6 if streak == 0 else 6e-6

    return threaded_share(12e-6, threaded, 100_000)


def with_rare_stalls():
    return threaded_share(2e-3, lambda call, _: 15e-3 if call % 1500 == 700 else 1e-3, 6000)


def under_load():
    return threaded_share(100e-6, lambda _, __: 4e-3, 100_000)


def under_fitful_load():
    return threaded_share(2e-3, lambda call, _: 20e-3 if call % 7 == 6 else 1e-3, 10_000)


def with_seconds_between_calls():
    return threaded_share(1e-3, lambda _, __: 12e-3, 2000, gap=2)


def test_a_slow_wake_does_not_keep_threads_off():
    assert returned(after_a_bad_start)[0] > 0.9


def test_rare_stalls_are_excused():
    assert returned(with_rare_stalls)[0] == 1


def test_load_costs_little():
    assert returned(under_load)[1] < 1.02
    assert returned(under_fitful_load)[1] < 1.1
    assert returned(with_seconds_between_calls)[1] < 1.1


KIB, MIB = 2**10, 2**20


@pytest.mark.parametrize(
    ("traffic", "limit", "threads"),
    [
        (384 * KIB, 16, 2),
        (13 * 256 * KIB, 16, 4),  # `where` on 256K float32
        (13 * MIB, 16, 8),
        (13 * MIB, 2, 2),
        (13 * MIB, 128, 8),
        (13 * 16 * MIB, 16, 16),
        (1e30, 128, 128),
    ],
)
def test_the_team_fits_the_job(traffic, limit, threads):
    assert _team.worthwhile(traffic, limit) == threads


def test_each_thread_has_a_share_that_grows_with_the_team():
    traffics = [384 * KIB * 1.1**step for step in range(150)]
    sizes = [_team.worthwhile(traffic, 64) for traffic in traffics]
    assert sizes == sorted(sizes)
    assert all(t / n >= n * 96 * KIB for t, n in zip(traffics, sizes, strict=True))


def pools(jobs):
    return [_team.pool_for(size, limit) for size, limit, times in jobs for _ in range(times)]


def test_workers_are_kept_while_any_recent_job_wants_them():
    assert set(returned(pools, [(8, 16, 1), (3, 16, 500)] * 10)) == {8}
    after_a_large_job = returned(pools, [(16, 16, 1), (3, 16, 3000)])
    assert after_a_large_job == sorted(after_a_large_job, reverse=True)
    assert (after_a_large_job[1000], after_a_large_job[-1]) == (16, 3)


def test_no_more_workers_are_kept_than_the_limit_allows():
    assert returned(pools, [(16, 16, 1), (3, 4, 1), (9, 16, 1)]) == [16, 4, 9]
