"""One GPU as the CUDA driver sees it: loading kernels, launching them and reading memory."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from struct import Struct
from typing import Any, NamedTuple

from pxops._cuda._compiler import Kernel, cached, required

_MAX_PARAMETER_BYTES = 4096
_Inbox = ctypes.c_uint64 * 2


class Function(NamedTuple):
    """A kernel that is loaded on one GPU."""

    handle: Any
    threads: int
    pack_into: Callable[..., None]


class _Parameters(threading.local):
    """Where a launch's fields are laid out. The driver reads them without the GIL."""

    def __init__(self) -> None:
        fields = (ctypes.c_uint64 * (_MAX_PARAMETER_BYTES // 8))()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(fields))
        self.place = memoryview(fields), ctypes.addressof(self._pointers)


_parameters = _Parameters()


def _checked(returned: Sequence[Any]) -> Any:
    if returned[0]:
        raise RuntimeError(f"pxops: the CUDA driver reported {returned[0].name}")
    return returned[-1]


class Gpu:
    """Works in the primary context, which torch and CuPy use too. Streams are raw handles.

    Loading and launching need that context to be current.
    """

    def __init__(self, ordinal: int) -> None:
        api = self._api = required("cuda.bindings.driver")
        try:
            _checked(api.cuInit(0))
        except RuntimeError as error:
            raise RuntimeError(
                f"pxops cannot start CUDA ({error}); install an NVIDIA driver that supports the "
                "CUDA version of your torch or CuPy"
            ) from error
        device = _checked(api.cuDeviceGet(ordinal))
        major, minor = (
            _checked(api.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self._arch = f"sm_{major}{minor}"
        self._context = int(_checked(api.cuDevicePrimaryCtxRetain(device)))
        self._functions: dict[Kernel, Function] = {}
        # Idle page-locked places for counts: reading through one takes 10 µs instead of 17.
        self._inboxes: list[ctypes.Array[ctypes.c_uint64]] = []
        self._get_context, self._launch = api.cuCtxGetCurrent, api.cuLaunchKernel

    def is_current(self) -> bool:
        return int(self._get_context()[1]) == self._context

    @contextmanager
    def made_current(self) -> Iterator[None]:
        """The runtime API follows the driver's context, so CuPy allocates here meanwhile."""
        _checked(self._api.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            _checked(self._api.cuCtxPopCurrent())

    def function(self, kernel: Kernel) -> Function:
        if function := self._functions.get(kernel):
            return function
        if 8 * kernel.fields > _MAX_PARAMETER_BYTES:
            raise ValueError("pxops: the arrays have too many axes that do not merge for a GPU")
        module = _checked(self._api.cuModuleLoadData(cached(kernel, self._arch)))
        handle = _checked(self._api.cuModuleGetFunction(module, kernel.entry.encode()))
        function = Function(handle, kernel.threads, Struct(f"{kernel.fields}Q").pack_into)
        return self._functions.setdefault(kernel, function)

    def launch(self, function: Function, blocks: int, stream: int, fields: Sequence[int]) -> None:
        handle, threads, pack_into = function
        memory, pointers = _parameters.place
        pack_into(memory, 0, *fields)
        returned = self._launch(handle, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, 0)
        if returned[0]:
            _checked(returned)

    def read_counts(self, stream: int, *addresses: int) -> list[int]:
        """One or two 64-bit counts, after one wait for the stream."""
        if not self.is_current():
            with self.made_current():
                return self.read_counts(stream, *addresses)
        api = self._api
        if _checked(api.cuStreamIsCapturing(stream)):
            raise RuntimeError(
                "pxops: this call has to wait for a mask's count, which a CUDA graph cannot "
                "capture; pass size=, or a Mask whose count was read before the capture"
            )
        try:
            inbox = self._inboxes.pop()
        except IndexError:
            inbox = _Inbox.from_address(int(_checked(api.cuMemHostAlloc(ctypes.sizeof(_Inbox), 0))))
        for index, address in enumerate(addresses):
            _checked(api.cuMemcpyDtoHAsync(ctypes.addressof(inbox) + 8 * index, address, 8, stream))
        _checked(api.cuStreamSynchronize(stream))
        counts = inbox[: len(addresses)]
        self._inboxes.append(inbox)
        return counts

    def read_bytes(self, stream: int, address: int, length: int) -> bytes:
        buffer = (ctypes.c_char * length)()
        if length:
            with self.made_current():
                target = ctypes.addressof(buffer)
                _checked(self._api.cuMemcpyDtoHAsync(target, address, length, stream))
                _checked(self._api.cuStreamSynchronize(stream))
        return buffer.raw


gpu = cache(Gpu)
