"""Keep torch.compile out of pxops: it would trace the NumPy calls inside as torch's."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from pxops import _ops as px

_frames: Any = torch._C._dynamo.eval_frame
# `torch.compiler.disable` imports the compiler, which takes seconds, and costs time on each call.
# Marking the code object does neither, and works on functions that callers already hold.
_CAN_MARK = hasattr(_frames, "set_code_exec_strategy")


def eager(function: Any) -> Callable[..., Any]:
    """`function`, which breaks a compiled graph and runs uncompiled with all that it calls."""
    if not _CAN_MARK:
        return torch.compiler.disable(function)  # type: ignore[no-any-return,no-untyped-call]
    _frames.set_code_exec_strategy(function.__code__, _SKIP_ALL)
    function._torchdynamo_disable = True
    return function  # type: ignore[no-any-return]


if _CAN_MARK:
    _SKIP_ALL = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP)
    # This import may itself happen inside a compiled function.
    _frames.set_code_exec_strategy(eager.__code__, _SKIP_ALL)
    # Tracing the wrappers is harmless but slow: ten calls took 7.3 s to compile instead of 0.8.
    for _member in (*vars(px).values(), *vars(px.Mask).values()):
        if isinstance(_function := getattr(_member, "__func__", _member), FunctionType):
            eager(_function)
