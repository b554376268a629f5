"""A mask, which is a tensor or a Mask, as truth values, as indices, and as a way to move rows."""

from math import prod
from operator import eq
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._ops import flatnonzero
from pxops._rules import PackedMask

# Torch has few operations for these, so their bits move as signed integers.
SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class TensorBits(PackedMask):
    """What a Mask holds where kernels cannot pack it, or where packing costs more than it saves."""

    def __init__(self, truth: Tensor, is_queued: bool = False) -> None:
        """With `is_queued`, a GPU's current stream makes the tensor."""
        # A compiled shape would freeze symbolic lengths.
        super().__init__((), "torch")
        self.held = [truth]
        self.stream = state.current_stream(truth.get_device()) if is_queued else None

    shape: Any = property(lambda self: tuple(self.held[0].shape))
    size: Any = property(lambda self: self.held[0].numel())
    nbytes = property(lambda self: sum(each.numel() * each.itemsize for each in self.held))

    @property
    def count(self) -> int:
        if state.is_onnx_export():
            raise NotImplementedError("Mask.count: an ONNX model would keep the example's count")
        return self.places().shape[0]

    def tensors(self) -> list[Tensor]:
        """The truth values and, once they have been found, their places."""
        device = self.held[0].get_device()
        if self.stream is not None and self.stream != state.current_stream(device):
            for tensor in self.held:
                tensor.record_stream(torch.cuda.current_stream(device))
        return self.held

    def places(self) -> Tensor:
        truth, *known = self.tensors()
        found = known[0] if known else places(truth)
        if not known and state.has_memory(found):
            self.held = [truth, found]
        return found

    def tobytes(self) -> bytes:
        return np.packbits(self.held[0].numpy(force=True), bitorder="little").tobytes()


def truth(call: Context, mask: Any) -> Tensor:
    if not isinstance(mask, Tensor):
        bits = mask._bits
        return bits.tensors()[0] if type(bits) is TensorBits else torch.from_numpy(np.asarray(mask))
    if mask.dtype is not torch.bool:
        return mask.bool()
    # On a GPU this copy is quicker than `clone`.
    return (mask & mask if mask.is_cuda else mask.clone()) if call.keeps_mask else mask


def places(mask: Any) -> Tensor:
    """The flat indices of the true elements."""
    if isinstance(mask, Tensor):
        return coordinates(mask.flatten()).squeeze(1)
    return mask._bits.places() if mask._bits.adapter else torch.from_numpy(flatnonzero(mask))


def coordinates(mask: Tensor) -> Tensor:
    """Torch's `nonzero`, which refuses `vmap` even for equal counts."""
    try:
        return mask.nonzero()
    except RuntimeError:
        if not state.is_transformed() or (counts := state.values_of(mask.bool().sum())) is None:
            raise
    count = int(counts.max()) if counts.numel() else 0
    if (counts != count).any():
        raise RuntimeError(
            "pxops: under vmap the samples select different numbers of elements; "
            "masked_select and flatnonzero take size= to make them equal"
        )
    return torch.stack(torch.unravel_index(first_places(mask.bool(), count) - 1, mask.shape), 1)


# The shapes below do not depend on data. Rows are numbered from 1, and 0 stands for none.


def numbered(beside: Tensor, length: Any) -> Tensor:
    """A subclass would not mix with what `arange` gives."""
    return beside.new_ones(length, dtype=torch.int64).cumsum(0)


def up_to(numbers: Tensor, last: Any) -> Tensor:
    return numbers * (numbers <= last).long()


def ranks(mask: Tensor) -> Tensor:
    """The numbers of the true elements, in C order."""
    ones = mask.reshape(-1).long()
    return ones.cumsum(0) * ones


def first_places(mask: Tensor, size: Any) -> Tensor:
    """The first `size` of `places`, as numbers."""
    slots = up_to(ranks(mask), size)
    return slots.new_zeros(size + 1).scatter(0, slots, torch.ones_like(slots).cumsum(0))[1:]


def chosen(mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # onnxruntime has no `Where` for these.
    is_lacking = x.dtype in (torch.bool, torch.int8, torch.int16) and state.is_onnx_export()
    if is_lacking or x.dtype in SIGNED:
        return torch.where(mask, x.long(), y.long()).to(x.dtype)
    return torch.where(mask, x, y)


def taken(a: Tensor, axis: int, index: Tensor) -> Tensor:
    # Under `vmap`, `index_select` moves halves through float32, which changes NaNs.
    if state.is_transformed():
        rows = a.to(SIGNED.get(a.dtype, a.dtype)).movedim(axis, 0)
        return rows[index].movedim(0, axis).to(a.dtype)
    if a.dtype in SIGNED:
        return a.view(SIGNED[a.dtype]).index_select(axis, index).view(a.dtype)
    return a.index_select(axis, index)


def gathered(rows: Tensor, numbers: Tensor) -> Tensor:
    """Rows by their numbers, and zeros for none."""
    return taken(torch.cat([rows.new_zeros((1, *rows.shape[1:])), rows]), 0, numbers)


def resized(flat: Tensor, length: Any) -> Tensor:
    """Cut, or padded with zeros. A slice would have a compiler compare the two lengths."""
    return gathered(flat, up_to(numbered(flat, length), flat.shape[0]))


def placed(
    call: Context, name: str, rows: Any, mask: Any, rest: Any = 0, relation: Any = eq
) -> Any:
    """Rows in turn at the selected places, and elsewhere `rest`: a tensor, 0 or a trial's number.

    `relation(the count, the number of rows)` has to hold. If it is None, the rows may run out.
    """
    if call.is_trial:
        return _placed_by_index(rows, places(mask), mask.shape, rest, relation)
    numbers = ranks(mask)
    if relation is not None:
        call.count(name, rows.shape, mask, relation)
    # Compiled code may get here before that check. An ONNX model loses it, and fails on the index.
    if relation is None or not state.is_onnx_export():
        numbers = up_to(numbers, rows.shape[0])
    found = gathered(rows, numbers).reshape((*mask.shape, *rows.shape[1:]))
    return chosen(by_rows(mask, rows), found, rest) if isinstance(rest, Tensor) else found


def by_rows(mask: Tensor, rows: Tensor) -> Tensor:
    return mask.reshape((*mask.shape, *[1] * (rows.ndim - 1)))


def _placed_by_index(rows: Tensor, index: Tensor, shape: Any, rest: Any, relation: Any) -> Tensor:
    """In fewer steps, where the count may be read."""
    count, *row = rows.shape
    # `index_put` would take an index from another device.
    if not relation(index.shape[0], count) or index.device != rows.device:
        raise NotImplementedError
    if isinstance(rest, Tensor):
        return rest.flatten().scatter(0, index, rows[: index.shape[0]]).view(shape)
    result = rows.new_full((prod(shape), *row), rest)
    result.index_put_((index,), rows) if rows.is_cuda else result.index_copy_(0, index, rows)
    return result.view((*shape, *row))
