"""What `PXOPS_PATCH=1` runs when Python starts: wait for NumPy, then patch it.

setup.py writes this text into `pxops.pth`, since importing it would import pxops and NumPy. So it
loads no module that Python has not loaded by itself, not even `__future__` or `typing`.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# How `pxops run --profile` asks. The first Python takes it away, so that workers print no profile.
PROFILE = "_PXOPS_PROFILE"


def when_imported(name: str, call: "Callable[[], object]") -> None:
    """Call it once: now if the module's import has begun, else as the last step of that import.

    So in a package that imports NumPy, wait for an inner module: the package may be half done.
    """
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
    if any(hasattr(finder, "pxops_awaits") for finder in sys.meta_path):
        return
    profile: object = "pxops: the program did not import NumPy"
    is_profiled, process, begun = os.environ.pop(PROFILE, None), os.getpid(), time.perf_counter()

    def patch() -> None:
        nonlocal profile
        try:
            patch_numpy = __import__("pxops._patch", fromlist=["patch_numpy"]).patch_numpy
        except Exception as error:
            # As in a sub-interpreter, or under a stand-in. The program has asked only for NumPy.
            sys.stderr.write(f"pxops: NumPy stays unpatched: {error}\n")
            return
        if is_profiled and os.getpid() == process:
            profile = __import__("pxops._patch._profile", fromlist=["Profile"]).Profile(begun)
        sys.modules["pxops"]._restore_affinity()
        patch_numpy()

    if is_profiled:
        import atexit

        atexit.register(lambda: os.getpid() == process and print(profile, file=sys.__stderr__))
    when_imported("numpy", patch)
