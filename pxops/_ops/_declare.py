"""`@op`: all that the dispatcher and the adapters know about a function."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from pxops import _cpu, _reference
from pxops._rules import Call, Dispatcher, NoKernel, Role

Function = Callable[..., Any]

# A function that takes `*args` costs as much as the rest of a small call, and torch.compile traces
# only Python's own functions. So each public one gets code with its own signature.
# Its first line is for torch.compile, which cannot see into compiled code. It costs arrays nothing
# but a look at one type.
_ENTRY = """
def entry({arguments}):
    if type({first}) is not ndarray and "torch._dynamo" in modules:
        if modules["torch"].compiler.is_dynamo_compiling():
            from pxops._adapters._torch._dynamo import traced
            return traced(operation, [{arguments}])
    if are_operands({arguments}):
        try:
            return wrapper(call, {arguments})
        except NoKernel:
            pass
    return dispatch({arguments})
"""


class Operation(Dispatcher):
    """A wrapper with its declaration.

    Each `Role` is a keyword in lower case that names the arguments which have it, and `out` has
    its own. Data is read in the order of the arguments, and the first decides the dtype. `roles`
    holds these keywords, since torch.compile cannot compare enums in every release.

    - `transpose(saved, grad, needs)` gives the data's gradients through other functions. `saved`
      has the arguments by name, with only the shape of data, and `zeros(shape)` in grad's dtype.
    - `in_place` names the arguments that `out` may be exactly.
    - `like_numpy` marks a function that NumPy has, and that serves NumPy's subclasses.
    - `counted` names what has a length that follows the mask's count: "result", or an argument.
    - `spelling` is NumPy's function that asks an array of another type for this total or test.
    - `intercept(dispatch, *arguments)` sees the arguments that are not operands as they come.
    """

    def __init__(
        self,
        wrapper: Function,
        *,
        name: str = "",
        intercept: Function | None = None,
        transpose: Function | None = None,
        in_place: str = "",
        like_numpy: bool = False,
        counted: str = "",
        spelling: Function | None = None,
        **named: str,
    ) -> None:
        self.key, self.transpose, self.counted = wrapper.__name__, transpose, counted
        self.spelling: Any = spelling
        self.name, self.intercept = name or self.key, intercept
        code = wrapper.__code__
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        # The places and defaults of what a plain call leaves alone.
        defaults = {"out": None} | (wrapper.__kwdefaults__ or {})
        self.options = [
            (place, defaults[own]) for place, own in enumerate(names) if own in defaults
        ]
        roles = {own: role for role in named for own in named[role].split()} | {"out": "out"}
        self.roles = [roles.get(own, "setting") for own in names]
        self.data_at = self.places("data", "promoted", "value", "pieces", "gapped")
        self.compared_at, self.shaped_at = self.places("compared"), self.places("shaped", "shapes")
        self.masks_at = self.places("mask", "searched")
        self.mask_at = next(iter(self.masks_at), None)
        self.selector_at = next(iter(self.places("mask", "indices")), None)
        # The arguments whose memory is read or written.
        self.read_at = (
            self.data_at + self.compared_at + self.masks_at + self.places("indices", "out")
        )
        self.joins = bool(self.places("pieces", "gapped"))
        # The data with a row for each selected element. Unless it is the first, it may have more.
        has_rows = roles.get(counted) == "data" and "axis" not in names
        self.rows_at = names.index(counted) if has_rows else None
        self._twin: Any = vars(_reference).get(self.key, wrapper)
        casts_to_out = like_numpy and "out" in code.co_varnames[: code.co_argcount]
        # The interpreter passes positional arguments faster than keywords.
        wrapper = FunctionType(
            code.replace(co_argcount=len(names) + 1, co_kwonlyargcount=0), wrapper.__globals__
        )
        call, codes = Call(self.name, _cpu), [Role[role.upper()] for role in self.roles]
        super().__init__(call, wrapper, names, codes, in_place.split(), like_numpy, casts_to_out)
        self.serve = partial(intercept, self.dispatch) if intercept else self.dispatch

    def places(self, *roles: str) -> list[int]:
        return [place for place, role in enumerate(self.roles) if role in roles]

    def argument(self, arguments: Sequence[Any], name: str, absent: Any = None) -> Any:
        return arguments[self.names.index(name)] if name in self.names else absent

    def selector_of(self, arguments: Sequence[Any]) -> Any:
        """The mask or the indices, if there are any."""
        return None if self.selector_at is None else arguments[self.selector_at]

    def data_of(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """What the result is linear in, in the order of the gradients."""
        if self.joins:
            return arguments[self.data_at[0]]  # type: ignore[no-any-return]
        return [arguments[place] for place in self.data_at]

    @staticmethod
    @cache
    def adapter(library: str) -> Any:
        """The module whose `run` serves that library's arrays. It is loaded with the first."""
        return __import__(f"pxops._adapters._{library}", fromlist=["run"])


@cache
def _entry_code(count: int, first: int) -> CodeType:
    """Compiling one for each function would take a fifth of the import."""
    arguments = ", ".join(f"a{place}" for place in range(count))
    scope: dict[str, FunctionType] = {}
    exec(_ENTRY.format(arguments=arguments, first=f"a{first}"), scope)
    return scope["entry"].__code__


def op(**declaration: Any) -> Callable[[Function], Function]:
    """Make a public function of a wrapper, which takes a `Call` and then operands."""

    def declare(wrapper: Function) -> Function:
        operation = Operation(wrapper, **declaration)
        scope: dict[str, Any] = {
            "__builtins__": vars(builtins),
            "ndarray": np.ndarray,
            "modules": sys.modules,
            "operation": operation,
            "are_operands": operation.are_operands,
            "wrapper": operation.wrapper,
            "NoKernel": NoKernel,
            "call": operation.call,
            "dispatch": operation.serve,
        }
        own, names = wrapper.__code__, operation.names
        code = _entry_code(len(names), operation.read_at[0]).replace(
            co_name=operation.key,
            co_qualname=operation.key,
            co_filename=f"<pxops.{operation.call}>",
            co_varnames=(*names, "traced"),
            co_posonlyargcount=max(own.co_posonlyargcount - 1, 0),
            co_argcount=own.co_argcount - 1,
            co_kwonlyargcount=own.co_kwonlyargcount,
        )
        entry: Any = FunctionType(code, scope)
        entry.__defaults__, entry.__kwdefaults__ = wrapper.__defaults__, wrapper.__kwdefaults__
        # In the scope, this name would make torch.compile look for the globals in that module.
        entry.__module__ = wrapper.__module__
        entry.__doc__, entry.operation = wrapper.__doc__, operation
        return entry  # type: ignore[no-any-return]

    return declare
