"""A shared case's expected result, for another library than NumPy."""

import cases
import numpy as np


def expected(case, is_torch):
    """Torch sums integers to int64, and averages them to its default float."""
    if case.name not in cases.REDUCTIONS:
        return case.expected
    result, data = np.asarray(case.expected), case.args[2 if case.name.endswith("grad") else 0]
    if is_torch and np.asarray(data).dtype.kind in "biu" and case.name != "masked_sum_grad":
        return result.astype("f4" if "mean" in case.name else "i8")
    return result


def check(got, case, to_numpy, is_torch):
    """As `cases.check`. The NaN of an empty mean is made, not moved, so its bits are a device's."""
    __tracebackhide__ = True
    wanted = expected(case, is_torch)
    if case.name == "masked_mean":
        got, to_numpy = to_numpy(got), np.asarray
        with np.errstate(invalid="ignore"):
            got = np.where((got != got) & (wanted != wanted), wanted, got).astype(got.dtype)
    cases.check(got, wanted, case, to_numpy)
