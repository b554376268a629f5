"""Masking, selecting, stacking and diagonal operations with their gradients, at memory speed."""

# ruff: noqa: E402

import os as _os

_cpus = _os.sched_getaffinity(0) if hasattr(_os, "sched_getaffinity") else None


def _restore_affinity() -> None:
    """Under OMP_PROC_BIND, loading OpenMP binds the thread, and all that it starts, to one CPU."""
    from pxops import _config

    # LLVM's does so only at the first question.
    _config.get_num_threads()
    if _cpus and _cpus != _os.sched_getaffinity(0):
        _os.sched_setaffinity(0, _cpus)


# First, since under PXOPS_PATCH it ends by importing our modules, and none may be half done.
import numpy as _numpy  # noqa: F401

from pxops._config import get_num_threads as get_num_threads
from pxops._config import set_num_threads as set_num_threads
from pxops._config import show_config as show_config
from pxops._ops import *  # noqa: F403
from pxops._patch import numpy_is_patched as numpy_is_patched
from pxops._patch import patch_numpy as patch_numpy
from pxops._patch import unpatch_numpy as unpatch_numpy
from pxops._version import __version__ as __version__

__all__ = sorted(name for name in dir() if not name.startswith("_"))


def __dir__() -> list[str]:
    """IPython finds its two hooks by name, and they are no part of the API."""
    return [*__all__, *(name for name in globals() if name.startswith("_"))]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext pxops`."""
    patch_numpy()


def unload_ipython_extension(shell: object) -> None:
    """`%unload_ext pxops`."""
    unpatch_numpy()
