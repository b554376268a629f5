"""How time and peak memory grow with the size of the arrays and with the number of pieces.

Linear growth shows as the same time for each element or piece. Memory is the process's peak
resident size during a call, less the result; reading it needs Linux and glibc.
"""

import argparse
import ctypes
import re
from functools import partial
from pathlib import Path

import numpy as np
from tables import head, row, short

import pxops as px
from pxops._cli._bench import SECONDS, duration, seconds_per_call, setting
from pxops._cli._workloads import WORKLOADS, values

MIB = 2**20
PIECE_LENGTH = 16


def peak_resident():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])


def result_bytes(result):
    if isinstance(result, (tuple, list)):
        return sum(map(result_bytes, result))
    return getattr(result, "nbytes", 0)


def bytes_beyond_result(call):
    # Freed memory that stayed resident would be used again without showing.
    ctypes.CDLL(None).malloc_trim(0)
    # Resets the peak to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_resident()
    result = call()
    return max(peak_resident() - before - result_bytes(result), 0)


def print_sizes(sizes, seconds):
    titles = [f"{unit}, {short(size)}" for unit in ("ns an element", "MiB") for size in sizes]
    print(head("Workload", *titles))
    for name, workload in WORKLOADS.items():
        times, peaks = [], []
        for size in sizes:
            call = partial(workload.pxops, *workload.arguments(size))
            times.append(f"{1e9 * seconds_per_call(call, seconds) / size:.2f}")
            peaks.append(f"{bytes_beyond_result(call) / MIB:.1f}")
        print(row(f"`{name}`", *times, *peaks), flush=True)
    bounds = [f"{size / 8 / MIB + px.get_num_threads():.1f}" for size in sizes]
    print(row("Bound: a bit an element, 1 MiB a thread", *[""] * len(sizes), *bounds))


def calls_on_pieces(count):
    whole = values(count, PIECE_LENGTH)
    pieces, flipped = [piece.copy() for piece in whole], whole.T.copy()
    return {
        "`stack`, first axis": partial(px.stack, pieces),
        "`stack`, last axis": partial(px.stack, pieces, -1),
        "`stack_grad`, first axis": partial(px.stack_grad, whole),
        "`stack_grad`, last axis": partial(px.stack_grad, flipped, -1),
        "`unstack_grad`": partial(px.unstack_grad, pieces),
        "`concatenate`": partial(px.concatenate, pieces),
        "`concatenate_grad`": partial(px.concatenate_grad, pieces, whole.ravel()),
        "`np.stack`, for comparison": partial(np.stack, pieces),
    }


def print_pieces(counts, seconds):
    print(head(f"Time for each piece of {PIECE_LENGTH}", *(f"{short(n)} pieces" for n in counts)))
    calls = {count: calls_on_pieces(count) for count in counts}
    for label in calls[counts[0]]:
        times = [seconds_per_call(calls[count][label], seconds) / count for count in counts]
        print(row(label, *map(duration, times)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**7, 3 * 10**7, 10**8])
    parser.add_argument("--pieces", type=int, nargs="+", default=[10**3, 10**4, 10**5])
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for each timing")
    options = parser.parse_args()
    print(f"{setting()}, thread limit {px.get_num_threads()}. MiB are beyond the result.\n")
    print_sizes(options.sizes, options.seconds)
    print()
    print_pieces(options.pieces, options.seconds)


if __name__ == "__main__":
    main()
