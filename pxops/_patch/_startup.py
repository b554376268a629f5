"""What `PXOPS_PATCH=1` runs when Python starts: wait for NumPy, then patch it.

setup.py writes this text into `pxops.pth`, since importing it would import pxops and NumPy. So it
loads no module that Python has not loaded by itself, not even `__future__` or `typing`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# How `pxops run --profile` asks. The first Python takes it away, so that workers print no profile.
PROFILE = "_PXOPS_PROFILE"


def when_imported(name: str, call: "Callable[[], object]") -> None:
    """Call it once: now if the module is there, else as the last step of its import."""
    if sys.modules.get(name) is None:
        sys.meta_path.insert(0, _Watch(name, call))
    else:
        call()


class _Watch:
    """A finder. It stays, since removing one makes an import in another thread skip the next."""

    def __init__(self, name: str, call: "Callable[[], object]") -> None:
        self.pxops_awaits = {name: call}

    def find_spec(self, name: str, *where: "Any") -> "ModuleSpec | None":
        if name in self.pxops_awaits:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, *where)):
                    spec.loader = spec.loader and _Loader(spec, self.pxops_awaits)  # type: ignore[assignment]
                    return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs, which after a search it need not."""

    def __init__(self, spec: "Any", calls: "dict[str, Callable[[], object]]") -> None:
        self._spec, self._loader, self._calls = spec, spec.loader, calls

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        if call := self._calls.pop(self._spec.name, None):
            call()


def start() -> None:
    # Python reads a virtual environment's `.pth` files twice.
    if not any(hasattr(finder, "pxops_awaits") for finder in sys.meta_path):
        when_imported("numpy", _patch)


def _patch() -> None:
    try:
        from pxops._patch import patch_numpy
    except ImportError as error:
        # As in a sub-interpreter. The program has asked only for NumPy.
        print(f"pxops: NumPy stays unpatched: {error}", file=sys.stderr)
    else:
        patch_numpy()
