"""What threads cost when other processes use the cores, and how soon they return afterwards.

Each figure is the mean time of a call with the default thread limit over the mean time with one
thread, under the same load. Means, because the harm is rare stalls of a whole time slice.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from statistics import fmean
from time import perf_counter

from tables import head, row, short

import pxops as px
from pxops._cli._bench import setting
from pxops._cli._workloads import WORKLOADS
from pxops._cpu import _team

NAMES = ("where", "masked_select", "stack")
SIZES = (64_000, 250_000, 1_000_000, 8_000_000)
PYTHON_BETWEEN_CALLS = 0.003
# The two limits take turns, so that drift in the machine's speed touches both.
TURNS = 10
WINDOW = 0.25
LONGEST_RECOVERY = 30
SPAWN = multiprocessing.get_context("spawn")


def prepared(name, size):
    workload = WORKLOADS[name]
    return partial(workload.pxops, *workload.arguments(size))


def run_for(seconds, call):
    """The mean time of a call, and the share of calls that used threads."""
    times, threaded = [], []
    deadline = perf_counter() + seconds
    while not times or perf_counter() < deadline:
        resume = perf_counter() + PYTHON_BETWEEN_CALLS
        while perf_counter() < resume:
            pass
        regions, start = _team.regions(), perf_counter()
        call()
        times.append(perf_counter() - start)
        threaded.append(_team.regions() > regions)
    return fmean(times), fmean(threaded)


def mean_times(name, size, seconds, barrier):
    """With one thread and with the default limit, in step with the other measuring processes."""
    call, means = prepared(name, size), {1: [], None: []}
    call()
    for _, limit in product(range(TURNS), means):
        px.set_num_threads(limit)
        barrier.wait()
        means[limit].append(run_for(seconds / TURNS, call)[0])
    return fmean(means[1]), fmean(means[None])


def spin(started):
    started.release()
    while multiprocessing.parent_process().is_alive():
        sum(range(10**6))


@contextmanager
def spinning(count):
    started = SPAWN.Semaphore(0)
    processes = [SPAWN.Process(target=spin, args=(started,), daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
        started.acquire()
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
            process.join()


def print_ratios(load, spinners, measurers, seconds):
    with (
        spinning(spinners),
        SPAWN.Manager() as manager,
        ProcessPoolExecutor(measurers, SPAWN) as pool,
    ):
        barrier = manager.Barrier(measurers)
        for name in NAMES:
            ratios = []
            for size in SIZES:
                job = partial(mean_times, name, size, seconds, barrier)
                futures = [pool.submit(job) for _ in range(measurers)]
                one, default = map(fmean, zip(*(f.result() for f in futures), strict=True))
                ratios.append(f"{default / one:.2f}")
            print(row(load, f"`{name}`", *ratios), flush=True)


def print_recovery(spinners, seconds):
    name, size = NAMES[0], SIZES[-1]
    call = prepared(name, size)
    with spinning(spinners):
        _, under_load = run_for(5 * seconds, call)
    print(f"\nUnder load, {under_load:.0%} of `{name}` calls on {short(size)} use threads.")
    start = perf_counter()
    while run_for(WINDOW, call)[1] < 0.9:
        if perf_counter() - start > LONGEST_RECOVERY * seconds:
            print(f"They are not back {perf_counter() - start:.1f} s after the load ends.")
            return
    waited = perf_counter() - start
    default, _ = run_for(seconds, call)
    px.set_num_threads(1)
    one, _ = run_for(seconds, call)
    print(f"Within {waited:.2f} s of its end 90% do, and the ratio is then {default / one:.2f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each mean (default: 1)")
    seconds = parser.parse_args().seconds
    cores = px.get_num_threads()
    if cores == 1:
        parser.exit(message="The thread limit is 1, so there is nothing to compare.\n")
    print(f"{setting()}. Mean time with {cores} threads allowed over mean time with 1.\n")
    print(head("Load", "Function", *map(short, SIZES), labels=2))
    print_ratios("none", 0, 1, seconds)
    print_ratios("every other core busy", cores - 1, 1, seconds)
    print_ratios("one pxops process per core", 0, cores, seconds)
    print_recovery(cores - 1, seconds)


if __name__ == "__main__":
    main()
