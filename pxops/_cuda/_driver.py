"""One GPU as the CUDA driver sees it: its context, its loaded kernels, and reading its memory."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from pxops._cuda._compiler import Kernel, cached, required, target
from pxops._cuda._replay import MAX_FIELDS, Context

_Inbox = ctypes.c_uint64 * 2


def _checked(returned: Sequence[Any]) -> Any:
    if returned[0]:
        raise RuntimeError(f"pxops: the CUDA driver reported {returned[0].name}")
    return returned[-1]


class Gpu:
    """Works in the primary context, which torch and CuPy use too. Streams are raw handles.

    Loading and launching need that context to be current.
    """

    def __init__(self, ordinal: int) -> None:
        # Builds for ROCm present AMD's GPUs as CUDA devices.
        for module, flag in ("torch.version", "hip"), ("cupy.cuda.runtime", "is_hip"):
            if getattr(sys.modules.get(module), flag, None):
                raise RuntimeError(
                    f"pxops has GPU kernels for CUDA only, and this {module.partition('.')[0]} is "
                    "built for ROCm; move the arrays to the CPU"
                )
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
        self._arch = target(10 * major + minor)
        self._primary = int(_checked(api.cuDevicePrimaryCtxRetain(device)))
        entries = map(self._entry_point, (b"cuCtxGetCurrent", b"cuLaunchKernel"))
        self.context = Context(self._primary, next(entries), next(entries), self._fail)
        self._functions: dict[Kernel, int] = {}
        # Idle page-locked places for counts: reading through one takes 10 µs instead of 17.
        self._inboxes: list[ctypes.Array[ctypes.c_uint64]] = []

    def _entry_point(self, name: bytes) -> int:
        """As of CUDA 12.0, with the legacy default stream that torch and CuPy mean by 0."""
        legacy = self._api.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
        return int(_checked(self._api.cuGetProcAddress(name, 12000, int(legacy))[:2]))

    def _fail(self, status: int) -> None:
        _checked([self._api.CUresult(status)])

    @contextmanager
    def made_current(self) -> Iterator[None]:
        """The runtime API follows the driver's context, so CuPy allocates here meanwhile."""
        _checked(self._api.cuCtxPushCurrent(self._primary))
        try:
            yield
        finally:
            _checked(self._api.cuCtxPopCurrent())

    def function(self, kernel: Kernel) -> int:
        """The handle of the kernel, loaded on this GPU."""
        if function := self._functions.get(kernel):
            return function
        if kernel.fields > MAX_FIELDS:
            raise ValueError("pxops: the arrays have too many axes that do not merge for a GPU")
        module = _checked(self._api.cuModuleLoadData(cached(kernel, self._arch)))
        handle = _checked(self._api.cuModuleGetFunction(module, kernel.entry.encode()))
        return self._functions.setdefault(kernel, int(handle))

    def is_capturing(self, stream: int) -> bool:
        """The legacy default stream cannot be captured."""
        return bool(stream and _checked(self._api.cuStreamIsCapturing(stream)))

    def read_counts(self, stream: int, *addresses: int) -> list[int]:
        """One or two 64-bit counts, after one wait for the stream."""
        if not self.context.is_current():
            with self.made_current():
                return self.read_counts(stream, *addresses)
        api = self._api
        if self.is_capturing(stream):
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
