"""Builds the compiled modules and the start-up hook. The metadata is in pyproject.toml.

PXOPS_SANITIZE=1 builds with ASan, UBSan and Cython's bounds checks.
PXOPS_CFLAGS holds flags that follow ours, and so override them.
"""

import os
import tempfile
import zlib
from pathlib import Path

import Cython
import numpy
from Cython.Build import Dependencies, cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError, LinkError

SANITIZE = os.environ.get("PXOPS_SANITIZE", "0") not in ("", "0")
CPU = Path("pxops/_cpu")
# The other modules reach the C core through this one's table.
C_CORE = {"_core": sorted(path.as_posix() for path in Path("src_c").glob("*.c"))}
# What the kernels' typed memoryviews need, compiled once for them all.
SHARED = "pxops._cython_utilities"
# A fused multiply and add would round otherwise than NumPy does in `nanvar`.
GNU_FLAGS = ("-O2", "-g0", "-ffp-contract=off")
# /std:c11 also turns on the standard preprocessor, which the variadic macros of src_c need.
MSVC_FLAGS = ("/O2", "/std:c11")
LAST_FLAGS = os.environ.get("PXOPS_CFLAGS", "").split()
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


def is_ours(path: str) -> bool:
    return Path(path).resolve().is_relative_to(Path().resolve())


def folder_for(*recipe: object) -> str:
    """One for each set of tools and switches, so that within it only our sources can change."""
    recipe += Cython.__version__, numpy.__version__, SANITIZE, Path(__file__).read_bytes()
    return f"build/{zlib.crc32(repr(recipe).encode()):08x}"


GENERATED = folder_for()
COMPILED = folder_for(*map(os.getenv, ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "PXOPS_CFLAGS")))

# pip installs Cython and NumPy afresh for each build, so the dates of their files mean nothing.
Dependencies.DependencyTree.timestamp = lambda _, path: is_ours(path) and os.path.getmtime(path)


def extension(source: Path) -> Extension:
    return Extension(
        f"pxops.{source.parent.name}.{source.stem}",
        [source.as_posix(), *C_CORE.get(source.stem, [])],
        depends=[path.as_posix() for path in (*Path("src_c").glob("*.h"), *CPU.glob("*.h"))],
        include_dirs=["src_c", CPU.as_posix(), numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_1_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_1_API_VERSION"),
        ],
    )


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True
        if self.inplace:  # An editable install would build in a temporary folder.
            self.build_lib = f"{COMPILED}/lib"
        for module in self.extensions:
            module.depends = list(filter(is_ours, module.depends))

    def build_extensions(self) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        flags = list(MSVC_FLAGS if is_msvc else GNU_FLAGS)
        flags += ["-fno-plt"] * self.plat_name.startswith("linux")
        linked = []
        if SANITIZE:
            linked = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
            flags += [*linked, "-O1", "-g1", "-fno-wrapv"]
        openmp = ["/openmp"] if is_msvc else ["-fopenmp"]
        openmp_linked = [] if is_msvc else openmp
        # On macOS a second libomp beside torch's crashes the process.
        has_openmp = "macos" not in self.plat_name and self.builds_openmp(openmp, openmp_linked)
        if not has_openmp:
            self.warn("building without OpenMP: large calls will start plain threads")
        for module in self.extensions:
            # The other modules have no loops to vectorise, and build much faster without trying.
            has_loops = "._cpu." in module.name
            is_threaded = has_openmp and has_loops
            vectorised = ["-O3"] * (has_loops and not is_msvc and not SANITIZE)
            module.extra_compile_args = flags + vectorised + openmp * is_threaded + LAST_FLAGS
            module.extra_link_args = linked + openmp_linked * is_threaded
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        self.force = True  # Those in place may be newer, and made with other switches.
        super().copy_extensions_to_source()

    def builds_openmp(self, flags: list[str], linked: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=linked)
            except (CompileError, LinkError):
                return False
        return True


class BuildWithStartup(build_py):
    """Adds `pxops.pth`, whose one line Python runs at each start."""

    def run(self) -> None:
        super().run()
        source = Path("pxops/_patch/_startup.py").read_text(encoding="utf-8") + "start()"
        is_asked = 'os.environ.get("PXOPS_PATCH", "") not in ("", "0")'
        line = f'import os; {is_asked} and exec({source!a}, {{"__name__": "_pxops_startup"}})\n'
        # An editable wheel takes nothing from the build folder.
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        self.mkpath(str(folder))
        (folder / "pxops.pth").write_text(line, encoding="ascii")


# Cython's worker processes may import this file again.
if __name__ == "__main__":
    setup(
        cmdclass={"build_ext": BuildExtensions, "build_py": BuildWithStartup},
        options={"build": {"build_base": COMPILED}},
        ext_modules=cythonize(
            [Extension(SHARED, []), *map(extension, sorted(Path("pxops").glob("*/*.pyx")))],
            shared_utility_qualified_name=SHARED,
            build_dir=GENERATED,
            nthreads=os.cpu_count() or 1,
            compiler_directives={
                "language_level": 3,
                "boundscheck": SANITIZE,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
                "infer_types": True,
                "binding": False,
                "auto_pickle": False,
                "freethreading_compatible": True,
            },
        ),
    )
