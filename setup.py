"""The start-up hook, and the C core, which is optional: without a compiler its Python twin runs."""

from glob import glob

from setuptools import Distribution, Extension, setup


class WithEditableData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks for


setup(
    distclass=WithEditableData,
    # From a wheel's data folder this leads to site-packages, also in an editable install.
    data_files=[("../purelib", ["tracer/op-tracer.pth", "tracer/op-tracer.start"])],
    ext_modules=[
        Extension(
            "tracer._capture.native",
            sources=sorted(glob("tracer/_capture/c/*.c")),
            depends=sorted(glob("tracer/_capture/c/*.h")),
            optional=True,
        )
    ],
)
