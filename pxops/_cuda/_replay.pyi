from collections.abc import Callable, Iterable
from typing import Any

MAX_FIELDS: int

class Context:
    def __init__(
        self, handle: int, get_context: int, launch_kernel: int, fail: Callable[[int], object]
    ) -> None: ...
    def is_current(self) -> bool: ...

class Launch:
    def __init__(
        self,
        context: Context,
        function: int,
        blocks: int,
        threads: int,
        fields: Iterable[int | tuple[int, int]],
        counted: type[int],
    ) -> None: ...
    def run(self, addresses: list[int], stream: int) -> None: ...

class Plan:
    def __init__(
        self,
        queue: Any,
        allocations: list[Any],
        distances: list[tuple[int, int, int, int, bool]],
        finish: Callable[[list[Any]], Any],
        rows: int,
        is_scalable: bool,
    ) -> None: ...

class Plans:
    def __init__(self, library: Any) -> None: ...
    def key(self, function: object, args: list[Any], owners: Any, addresses: Any) -> Any: ...
    def repeat(self, function: object, args: list[Any], bits: Any = None, rows: int = 0) -> Any: ...
    def keep(self, key: tuple[Any, ...], plan: Plan) -> None: ...
