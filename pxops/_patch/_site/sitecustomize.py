"""Where Python does not read `pxops.pth`, `pxops run` puts this folder on `PYTHONPATH` instead."""

import os
import sys

_folder = os.path.dirname(__file__)
sys.path.remove(_folder)
if os.environ.get("PXOPS_PATCH", "") not in ("", "0"):
    with open(os.path.join(_folder, os.pardir, "_startup.py"), encoding="utf-8") as _source:
        exec(_source.read() + "start()", {"__name__": "_pxops_startup"})
# The one that this has hidden. Python expects the ImportError if there is none.
del sys.modules[__name__]
__import__(__name__)
