from collections.abc import Sequence
from typing import Any

from pxops._backend import Bits, DType, Shape

def has_loop(dtype: DType) -> bool: ...
def compare_alike(x: Any, tests: Sequence[tuple[str, Any]], shape: Shape) -> Bits: ...
