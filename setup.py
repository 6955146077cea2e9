"""The start-up hook, and the C core, which is optional: without a compiler its Python twin runs."""

import sys
from glob import glob

from setuptools import Distribution, Extension, setup

# Any .start file makes Python import `pkgutil` and `re` in every process, which hides a program's own files.
# So it is left out for as long as the import line of a .pth file works.
HOOKS = ["tracer/op-tracer.pth"]
if sys.version_info >= (3, 18):
    HOOKS.append("tracer/op-tracer.start")

UNITS = ["native", "c/signals", "c/held_signals", "c/crash_report"]


class WithEditableData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks for


setup(
    distclass=WithEditableData,
    # From a wheel's data folder this leads to site-packages, also in an editable install.
    data_files=[("../purelib", HOOKS)],
    ext_modules=[
        Extension(
            "tracer._capture.native",
            sources=[f"tracer/_capture/{name}.c" for name in UNITS],
            depends=sorted(glob("tracer/_capture/c/*")),
            # Many builds of Python pass -O2, which unrolls no loop.
            extra_compile_args=[] if sys.platform == "win32" else ["-O3"],
            optional=True,
        )
    ],
)
