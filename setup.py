"""The start-up hook, and the C core, which is optional: without a compiler its Python twin runs."""

import sys
from glob import glob

from setuptools import Distribution, Extension, setup

UNITS = ["native", "c/signals", "c/crash_report"]


class WithEditableData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks for


setup(
    distclass=WithEditableData,
    # From a wheel's data folder this leads to site-packages, also in an editable install.
    data_files=[("../purelib", ["tracer/op-tracer.pth"])],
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
