"""Masks whose truth values stay in a bool tensor."""

# mypy: allow-untyped-calls

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch._state import current_stream, has_memory, is_transformed
from pxops._rules import PackedMask


class TensorBits(PackedMask):
    """What a Mask holds where kernels cannot pack it, or where packing costs more than it saves."""

    def __init__(self, truth: Tensor, stream: int | None = None) -> None:
        """`stream` is the one that made a GPU tensor."""
        # A compiled shape would freeze symbolic lengths.
        super().__init__((), "torch")
        self.held, self.stream = [truth], stream

    shape: Any = property(lambda self: tuple(self.held[0].shape))
    size: Any = property(lambda self: self.held[0].numel())
    nbytes = property(lambda self: sum(each.numel() * each.itemsize for each in self.held))
    count = property(lambda self: self.places().shape[0])

    def tensors(self) -> list[Tensor]:
        """The truth values and, once they have been found, their places."""
        if self.stream is not None and self.stream != current_stream(self.held[0].get_device()):
            for tensor in self.held:
                tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return self.held

    def places(self) -> Tensor:
        truth, *known = self.tensors()
        found = known[0] if known else places(truth)
        if not known and has_memory(found):
            self.held = [truth, found]
        return found

    def tobytes(self) -> bytes:
        return np.packbits(self.held[0].numpy(force=True), bitorder="little").tobytes()


def places(mask: Tensor) -> Tensor:
    """The flat indices of the true elements."""
    try:
        return mask.flatten().nonzero().squeeze(1)
    except RuntimeError:
        if not is_transformed():
            raise
    return _BatchedPlaces.apply(mask.flatten())  # type: ignore[no-any-return]


class _BatchedPlaces(torch.autograd.Function):
    """`places` along the last axis. Torch's `nonzero` refuses `vmap` even for equal counts."""

    @staticmethod
    def forward(masks: Tensor) -> Tensor:
        counts = masks.sum(-1).unique().tolist()
        if len(counts) > 1:
            raise RuntimeError(
                "pxops: under vmap the samples select different numbers of elements; "
                "masked_select and flatnonzero take size= to make them equal"
            )
        return masks.nonzero()[:, -1].reshape(*masks.shape[:-1], sum(counts))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Indices have no gradient."""

    @staticmethod
    def vmap(info: Any, in_dims: Any, masks: Tensor) -> Any:
        return _BatchedPlaces.apply(masks.movedim(in_dims[0], 0)), 0
