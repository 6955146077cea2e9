"""Imports run one way through the tracer, and adapters reach only its public names."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

import tracer
from tests.support import ROOT

# Each may import those before it.
FOLDERS = ["_capture", "_render", "_blame", "_outputs", "_probes", "_start"]
LEAVES = ["_bundles", "_clock", "_compat", "_faults", "_shadows"]
LATE_IMPORT = ("tracer._capture.origin", "tracer._render.settings")
SHARED_BY_ADAPTERS = "_kit"


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in (ROOT / "tracer").rglob("*.py")}
ADAPTERS = sorted({name.split(".")[2] for name in FILES if name.startswith("tracer.adapters.")})


def syntax_of(module):
    return ast.parse(FILES[module].read_text(encoding="utf-8"))


def nodes_that_run(node):
    """All but those that are there only for annotations."""
    yield node
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        children = node.orelse
    for child in children:
        yield from nodes_that_run(child)


def imported_names(module, walk=nodes_that_run):
    package = module_name(FILES[module].with_name("__init__.py"))
    for node in walk(syntax_of(module)):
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


def is_in(package, name):
    return f"{name}.".startswith(f"{package}.")


def modules_in(package):
    modules = [module for module in FILES if is_in(package, module)]
    assert modules
    return modules


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_those_below_it(folder):
    allowed = [f"tracer.{name}" for name in LEAVES + FOLDERS[: FOLDERS.index(folder) + 1]]
    upward = {
        (module, name)
        for module in modules_in(f"tracer.{folder}")
        for name in own_imports(module)
        if not any(is_in(package, name) for package in allowed)
    }
    if folder in ("_render", "_probes", "_start"):
        upward = {(module, name) for module, name in upward if name != "tracer.adapters"}
    if folder == "_start":
        upward -= {("tracer._start.cli", "tracer")}  # for __version__
    assert upward == set()


@pytest.mark.parametrize("leaf", [*LEAVES, "adapters"])
def test_a_leaf_imports_only_what_it_knows_of_the_interpreter(leaf):
    assert set(own_imports(f"tracer.{leaf}")) <= {"tracer._bundles", "tracer._compat"}


def test_the_table_of_adapters_is_plain_data():
    for statement in syntax_of("tracer.adapters").body:
        assert isinstance(statement, ast.Assign | ast.Expr)
        ast.literal_eval(statement.value)


def test_the_table_lists_every_adapter():
    from tracer.adapters import WOKEN_BY

    assert sorted([*WOKEN_BY, SHARED_BY_ADAPTERS]) == ADAPTERS


def test_no_modules_of_the_core_import_each_other():
    core = [module for folder in FOLDERS for module in modules_in(f"tracer.{folder}")]
    imports = {module: set(own_imports(module)) - {"tracer"} for module in core}
    assert set(TopologicalSorter(imports).static_order()) >= set(core)


@pytest.mark.parametrize("adapter", sorted(set(ADAPTERS) - {SHARED_BY_ADAPTERS}))
def test_an_adapter_uses_only_public_names_and_no_other_adapter(adapter):
    allowed = [f"tracer.{name}" for name in (*tracer.__all__, f"adapters.{SHARED_BY_ADAPTERS}")]
    allowed.append(f"tracer.adapters.{adapter}")
    private = [
        (module, name)
        for module in modules_in(f"tracer.adapters.{adapter}")
        for name in imported_names(module, ast.walk)
        if is_in("tracer", name) and not any(is_in(package, name) for package in allowed)
    ]
    assert private == []


@pytest.mark.parametrize("adapter", [name for name in ADAPTERS if name != "_kit"])
def test_an_adapter_reads_no_private_attribute_of_an_origin(adapter):
    private = {name for name in dir(tracer.Origin) if name.startswith("_") and not name.endswith("__")}
    used = {
        node.attr
        for module in modules_in(f"tracer.adapters.{adapter}")
        for node in ast.walk(syntax_of(module))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    assert used & private == set()


def test_the_tracer_imports_itself_by_relative_names_and_never_the_executor():
    absolute = []
    for module in FILES:
        for node in ast.walk(syntax_of(module)):
            if isinstance(node, ast.Import):
                absolute += [(module, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                absolute.append((module, node.module))
    assert [
        (module, name) for module, name in absolute if is_in("tracer", name) or is_in("executor", name)
    ] == []
