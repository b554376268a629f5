"""What one call does to a GPU: the memory it holds, and its allocations and launches in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from pxops._backend import DType, Shape
from pxops._cuda._compiler import THREADS, Kernel
from pxops._cuda._driver import Gpu, gpu
from pxops._cuda._replay import Launch

# A slot of the queue, and a distance in bytes from the address there.
Pointer: TypeAlias = tuple[int, int]
Field: TypeAlias = "int | Pointer"
Maker: TypeAlias = Callable[[Shape], Any]
NULL = 0


class Counted(int):
    """A multiple of a mask's count. A plan scales it to the count of each later mask."""

    def __mul__(self, factor: int) -> Counted:
        return Counted(int(self) * int(factor))

    __rmul__ = __mul__


class Allocator(Protocol):
    """The caller's library. An owner is one of its arrays."""

    name: str

    def maker(self, device: int, dtype: DType, strides: Shape | None) -> Maker:
        """A function from a shape to a new array for the current stream; None is C order."""

    def address(self, owner: Any) -> int:
        """Of the first element."""

    def stream(self, device: int) -> int:
        """The raw handle of the current stream."""

    def stream_owner(self, device: int) -> object:
        """What keeps that handle valid, for a library that destroys its streams."""
        return None


class Queue:
    """Each argument and each allocation takes the next slot, and lives until `close`."""

    def __init__(self, allocator: Allocator, device: int) -> None:
        self.allocator, self.device, self.stream = allocator, device, allocator.stream(device)
        # A Mask may read its count on this stream long after the call.
        self._stream_owner = allocator.stream_owner(device)
        self.gpu: Gpu = gpu(device)
        self.owners: list[Any] = []
        self.addresses: list[int] = []
        # The arrays among the arguments.
        self.arguments: list[Any] = []
        self.allocations: list[tuple[Maker, Shape]] = []
        self.launches: list[Launch] = []
        # Whether the same allocations and launches serve any arguments of the same layouts,
        self.is_repeatable = True
        # given this count of the Mask among them, if the call has looked at it;
        self.used_count: int | None = None
        # and whether only `Counted` numbers depend on that count.
        self.is_scalable = True

    def hold(self, owner: Any, address: int) -> int:
        self.owners.append(owner)
        self.addresses.append(address)
        return len(self.owners) - 1

    def allocate(self, shape: Shape, dtype: DType, strides: Shape | None = None) -> int:
        make = self.allocator.maker(self.device, dtype, strides)
        owner = make(shape)
        self.allocations.append((make, shape))
        return self.hold(owner, self.allocator.address(owner))

    def launch(
        self, file: str, job: str, blocks: int, fields: Sequence[Field], threads: int = THREADS
    ) -> None:
        if not blocks:
            return
        function = self.gpu.function(Kernel(file, job, len(fields), threads))
        launch = Launch(self.gpu.context, function, blocks, threads, fields, Counted)
        launch.run(self.addresses, self.stream)
        self.launches.append(launch)

    def close(self) -> None:
        """Let go of the memory. The allocators reuse it in stream order, after the launches."""
        self.owners.clear()
        self.arguments.clear()
