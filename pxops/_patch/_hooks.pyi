from collections.abc import Callable, Sequence
from typing import Any

REFUSALS: tuple[type[Exception], ...]

class Declined(Exception): ...

class Entry:
    name: str
    serve: Callable[..., Any]
    numpys: Callable[..., Any]
    taken: int
    least: int
    def __init__(self, name: str, serve: Callable[..., Any], least: int) -> None: ...
    def switch(self, is_on: bool) -> bool: ...

def observe(
    report: Callable[[Entry, str | None, float, Sequence[Any], dict[str, Any]], None] | None,
) -> None: ...
def unhooked(function: Callable[..., Any], *arguments: Any) -> Any: ...
