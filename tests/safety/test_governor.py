"""When threads are used, on a made-up clock. Each child starts with a new governor."""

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
