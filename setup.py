"""The C core. It is optional: without a compiler the package runs on its Python twin."""

from glob import glob

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "tracer._core.native",
            sources=sorted(glob("tracer/_core/c/*.c")),
            depends=sorted(glob("tracer/_core/c/*.h")),
            optional=True,
        )
    ]
)
