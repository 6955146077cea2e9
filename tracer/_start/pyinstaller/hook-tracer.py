"""Adapters and the two cores are imported by name, which PyInstaller's analysis cannot see."""

import sys
from importlib import import_module
from pathlib import Path

from PyInstaller.utils.hooks import get_module_file_attribute

_PACKAGE = Path(__file__).resolve().parents[2]
_NAMED_IN_PICKLES = ["tracer._frames", "tracer._origin", "tracer._pickles"]
_USED_BESIDE_ENGINES = {"distributed", "numpy", "pygments"}

# The app may have a `tracer` module of its own, which this hook must leave alone.
if Path(get_module_file_attribute("tracer")).resolve().parent == _PACKAGE:
    # From the files, since importing an adapter needs its engine.
    hiddenimports = [
        ".".join(("tracer", *path.relative_to(_PACKAGE).with_suffix("").parts)).removesuffix(".__init__")
        for folder in ("adapters", "_capture")
        for path in (_PACKAGE / folder).rglob("*.py")
    ]
    hiddenimports += ["tracer._capture.native", *_NAMED_IN_PICKLES]

    # An engine goes into the app only if the program itself imports it.
    _engines = {module.partition(".")[0] for module in import_module("_op_tracer.adapters").WOKEN_BY.values()}
    excludedimports = sorted((_engines | _USED_BESIDE_ENGINES) - sys.stdlib_module_names)

    # The text of this module is sent to Dask's workers.
    module_collection_mode = {"tracer.adapters.dask.shipped": "pyz+py"}
