"""Each function beside NumPy and, where they are installed, Polars, torch and Paddle.

pytest benchmarks/test_cpu.py -k "masked_select and 1000000"
"""

import numpy as np
import pytest
from peers import LIBRARIES

from pxops._cli._workloads import WORKLOADS


def converted(argument, convert):
    if isinstance(argument, (tuple, list)):
        return [converted(item, convert) for item in argument]
    return convert(argument) if isinstance(argument, np.ndarray) else argument


@pytest.mark.filterwarnings("ignore:::paddle")
@pytest.mark.parametrize("size", [1000, 1_000_000, 16_000_000])
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_speed(benchmark, library, name, size):
    convert, functions = LIBRARIES[library]()
    if name not in functions:
        pytest.skip(f"{library} has no such operation")
    workload = WORKLOADS[name]
    arguments = workload.arguments(size)
    benchmark.group = f"{name} ({workload.summary}), {size:,} elements"
    result = benchmark(functions[name], *converted(arguments, convert))
    assert workload.agrees(result, workload.numpy(*arguments))
