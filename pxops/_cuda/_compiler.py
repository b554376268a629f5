"""Compile one instantiation of a kernel with NVRTC, or find it in the cache on disk."""

import hashlib
import importlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

# Bytes that a thread moves at once.
VECTOR = 16
# Elements of a mask that one warp selects from, and segments that one block counts.
SEGMENT = 1024
GROUP = 16
THREADS = 256
WARP = 32

INSTALL_HINT = (
    "install the extra that matches the CUDA version of your torch or CuPy: "
    "pip install 'pxops[cuda12]' or pip install 'pxops[cuda13]'"
)
# The kernels' `__grid_constant__` parameters need it.
_OLDEST_CAPABILITY = 70
_SOURCES = Path(__file__).with_name("_kernels")
_DIGEST_BYTES = hashlib.sha256().digest_size


class Kernel(NamedTuple):
    """`job` is a C++ struct from `file`, which has `fields` 8-byte fields and a run() method."""

    file: str
    job: str
    fields: int
    threads: int

    @property
    def entry(self) -> str:
        """The name that profilers show."""
        return "pxops_" + self.job.partition("<")[0]

    @property
    def source(self) -> str:
        return f"""
constexpr int THREADS = {self.threads}, VECTOR = {VECTOR}, SEGMENT = {SEGMENT}, GROUP = {GROUP};
#include "{self.file}"
using Job = {self.job};
static_assert(sizeof(Job) == 8 * {self.fields}, "the host passes other fields");
extern "C" __global__ void __launch_bounds__(THREADS)
{self.entry}(const __grid_constant__ Job job) {{ job.run(); }}
"""


def required(module: str) -> Any:
    """A module that the CUDA extras bring."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"pxops needs {module} for GPU arrays; {INSTALL_HINT}") from error


def target(capability: int) -> str:
    """What to compile for, given a GPU's compute capability such as 90.

    One that NVRTC does not know gets the newest PTX before it, which the driver compiles.
    """
    version = ".".join(map(str, _nvrtc_version()))
    supported = required("cuda.bindings.nvrtc").nvrtcGetSupportedArchs()[1]
    known = [each for each in supported if each >= _OLDEST_CAPABILITY]
    if capability < min(known):
        advice = "; CUDA 12 builds of torch or CuPy, with pxops[cuda12], support it"
        raise RuntimeError(
            f"pxops: this GPU is too old: its compute capability is {capability / 10}, and with "
            f"NVRTC {version} the kernels need {min(known) / 10}"
            + (advice if capability >= _OLDEST_CAPABILITY else "")
        )
    best = max(each for each in known if each <= capability)
    return f"sm_{best}" if best == capability else f"compute_{best}"


def compiled(kernel: Kernel, arch: str) -> bytes:
    """A cubin for an architecture such as "sm_90", or PTX for one such as "compute_90"."""
    _nvrtc_version()
    core = required("cuda.core")
    options = core.ProgramOptions(
        arch=arch, std="c++17", include_path=str(_SOURCES), device_as_default_execution_space=True
    )
    kind = "cubin" if arch.startswith("sm_") else "ptx"
    return bytes(core.Program(kernel.source, "c++", options).compile(kind).code)


def cached(kernel: Kernel, arch: str) -> bytes:
    """As `compiled`. A cache that is damaged or cannot be written only costs time."""
    name = _digest(f"{_sources_digest()} {_nvrtc_version()} {arch} {kernel.source}".encode())
    path = _cache_folder() / f"{kernel.entry}-{name.hex()[:32]}"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(stored[_DIGEST_BYTES:]):
            return stored[_DIGEST_BYTES:]
    code = compiled(kernel, arch)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Renaming keeps other processes from seeing half a file.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(_digest(code) + code)
        os.replace(file.name, path)
    return code


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pxops")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@cache
def _sources_digest() -> str:
    return _digest(b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.cu*")))).hex()


@cache
def _nvrtc_version() -> tuple[int, ...]:
    nvrtc = required("cuda.bindings.nvrtc")
    try:
        return tuple(nvrtc.nvrtcVersion()[1:])
    except RuntimeError as error:
        raise ImportError(
            f"pxops needs the NVRTC library for GPU arrays; {INSTALL_HINT}"
        ) from error
