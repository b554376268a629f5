from typing import Any

from pxops._backend import Array

def embed(source: Any, diagonal: Any, out: Any) -> Array: ...
