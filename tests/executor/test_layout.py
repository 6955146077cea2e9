"""Imports run one way through the executor, and reach only the public names of the tracer."""

import ast
import pickle
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import executor
import tracer

ROOT = Path(executor.__file__).parent
FOLDERS = ["graph", "numpy_ops", "passes", "runtime", "storage", "fusing"]  # each may import those before it
LATE_IMPORT = ("executor.storage", "executor._array")


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in ROOT.rglob("*.py")}


def syntax_of(module):
    return ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8")))


def imported_names(module):
    package = module_name(FILES[module].with_name("__init__.py"))
    for node in syntax_of(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def own_imports(module):
    for name in imported_names(module):
        if name not in FILES:
            name = name.rpartition(".")[0]
        if name in FILES and (module, name) != LATE_IMPORT:
            yield name


def height(module):
    for number, folder in enumerate(FOLDERS):
        if module.startswith(f"executor.{folder}"):
            return number
    return len(FOLDERS)


def test_no_folder_imports_a_later_one():
    upward = [
        (module, name) for module in FILES for name in own_imports(module) if height(name) > height(module)
    ]
    assert upward == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(own_imports(module)) for module in FILES}).static_order()
    assert set(order) == set(FILES)


def test_only_public_names_of_the_tracer_are_used():
    used = set()
    for module in FILES:
        names = [*imported_names(module)]
        for node in syntax_of(module):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                names.append(ast.unparse(node))
        used |= {name.split(".")[1] for name in names if name.startswith("tracer.")}
    assert "attach" in used
    assert used <= set(tracer.__all__)


def test_a_pickle_names_what_the_first_release_can_find():
    assert pickle.dumps(executor.asarray(1), protocol=0).startswith(b"cexecutor.storage\nfrom_bytes\n")
