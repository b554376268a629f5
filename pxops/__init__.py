"""Masking, selecting, stacking and diagonal operations with their gradients, at memory speed."""

from pxops._config import get_num_threads as get_num_threads
from pxops._config import set_num_threads as set_num_threads
from pxops._config import show_config as show_config
from pxops._ops import *  # noqa: F403
from pxops._version import __version__ as __version__

__all__ = sorted(name for name in dir() if not name.startswith("_"))
