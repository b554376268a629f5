from collections.abc import Sequence
from typing import Any

from pxops._backend import Shape

def compress(bits: Any, source: Any, out: Any, fill: Any = None) -> None: ...
def indices(bits: Any, shape: Shape, outs: Sequence[Any], fill: Any = None) -> None: ...
