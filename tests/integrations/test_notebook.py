import os
import re
import shutil
import sys

import pytest

from tests.support import free_port

pytest.importorskip("ipykernel")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")


PROJECT = "[tool.op-tracer]\ncontext = 0\n"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    from jupyter_client import KernelManager

    folder = tmp_path_factory.mktemp("notebook")
    (folder / "pyproject.toml").write_text(PROJECT)
    ports = {f"{name}_port": free_port() for name in ("shell", "iopub", "stdin", "hb", "control")}
    connection_file = str(folder / "kernel.json")
    manager = KernelManager(ip="127.0.0.1", connection_file=connection_file, cache_ports=False, **ports)
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder)})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


class Cells:
    """Runs a cell in a real kernel, and gives its output as plain text."""

    def __init__(self, client):
        self.client = client

    def __call__(self, source):
        outputs = []
        # With `stop_on_error`, the kernel would drop a cell that comes soon after one that failed.
        reply = self.client.execute_interactive(
            source, output_hook=outputs.append, stop_on_error=False, timeout=120
        )
        self.name = f"Cell In[{reply['content']['execution_count']}]"
        texts = []
        for content in (output["content"] for output in outputs):
            texts += [*content.get("traceback", ()), *content.get("data", {}).values()]
        # A stream comes in pieces of any size.
        streamed = "".join(output["content"].get("text", "") for output in outputs)
        self.coloured = streamed + "\n".join(texts)
        return re.sub(r"\x1b\[[\d;]*m", "", self.coloured)


@pytest.fixture
def cell(kernel):
    run = Cells(kernel)
    run("import executor, tracer\nleft, right = executor.asarray([1, 2]), executor.asarray([1, 2, 3])")
    assert run("%load_ext tracer") == ""
    yield run
    run("%unload_ext tracer")


def frames_in(output):
    return output.partition("was built here:\n")[2].splitlines()[1:]


def test_a_note_names_its_cell(cell):
    cell("kept = []\nkept.append(left + right)")
    built = cell.name
    cell("# edited\nfine = left + left")
    assert frames_in(cell("kept[0].compute()")) == [
        f"  {built}, line 2, in <module>",
        "    kept.append(left + right)",
    ]
    assert cell("tracer.origin_of(kept[0])") == f"<Origin {built}, line 2>"
    if shutil.which("dot"):
        assert "<svg" in cell("executor.draw(fine)")


def test_the_note_stands_out_and_is_highlighted_unless_colours_are_off(cell):
    cell("kept = [left + right, 'text']")
    cell("kept[0].compute()")
    rule, _, note = cell.coloured.partition("The failing operation")
    assert "-" * 75 in rule.splitlines()[-2]
    assert "\x1b[43mleft + right\x1b[0m" in note and re.search(r"\x1b\[[\d;]+mtext", note)
    cell("%colors nocolor")
    try:
        assert cell("kept[0].compute()") == cell.coloured and "was built here:" in cell.coloured
    finally:
        cell("%colors neutral")


def test_an_attached_note_is_shown_once_and_stays_plain(cell):
    cell("%tracer --notes attached")
    cell("kept = [left + right]")
    assert cell("kept[0].compute()").count("was built here:") == 1 and "\x1b[43mleft" in cell.coloured
    assert cell("import sys; [chr(27) in note for note in sys.last_value.__notes__]") == "[False]"


@pytest.mark.parametrize(
    "source, places",
    [
        ("%%time\nkept = [left + right]", [(2, "<module>")]),
        ("%%time\n\n\nkept = []\nkept.append(left + right)", [(5, "<module>")]),
        ("%%time\ndef make():\n    return left + right\nkept = [make()]", [(4, "<module>"), (3, "make")]),
        ("%%time\npass\npass\n%time kept = [left + right]", [(4, "<module>")]),
        ("pass\n%time kept = [left + right]", [(2, "<module>")]),
        ("%%timeit -n1 -r1\n\nglobal kept\nkept = [left + right]", [(4, "inner")]),
        ("kept = []\n%timeit -n1 -r1 kept.append(left + right)", [(2, "inner")]),
        (
            "%%prun -q\n\ndef make():\n    return left + right\nkept = [make()]",
            [(5, "<module>"), (4, "make")],
        ),
        ("%%prun -q kept = []\nkept.append(left + right)", [(2, "<module>")]),
        ("pass\npass\n%prun -q kept = [left + right]", [(3, "<module>")]),
        ("%%capture\n\nkept = []\nkept.append(left + right)", [(4, "<module>")]),
        ("%%capture\n%%time\nkept = [left + right]", [(3, "<module>")]),
    ],
)
def test_code_under_a_magic_has_its_cell_and_its_source(cell, source, places):
    cell(source)
    built = cell.name
    cell("%%time\nother = 1")
    frames = frames_in(cell("kept[0].compute()"))
    assert frames[::2] == [f"  {built}, line {line}, in {name}" for line, name in places]
    assert "left + right" in frames[-1]
    assert cell("tracer.origin_of(kept[0])") == f"<Origin {built}, line {places[-1][0]}>"


def test_the_set_up_of_timeit_is_not_taken_for_its_body(cell):
    cell("kept = []")
    cell("%%timeit -n1 -r1 kept.append(left + right)\npass")
    assert frames_in(cell("kept[0].compute()")) == ['  File "<magic-timeit>", line 1, in inner']


def test_the_magic_sets_options_and_keeps_origins(cell):
    cell("first = 1\nkept = [left + right]")
    assert cell("%tracer") == "Tracing, with --context=0\n"
    cell("%tracer --context 1 --rerun")
    cell("%tracer --no-rerun --full")
    assert cell("%tracer") == "Tracing, with --context=1 --no-rerun --full\n"
    assert "    first = 1" in frames_in(cell("kept[0].compute()"))
    cell("%tracer reset")
    assert cell("tracer.options().full, tracer.options().context") == "(False, 0)"


def test_a_mistake_is_one_line_and_changes_nothing(cell):
    assert cell("%tracer --ful") == "UsageError: unknown option '--ful'; did you mean --full?\n"
    assert cell("%tracer pendng") == "UsageError: unknown command 'pendng'; did you mean pending?\n"
    assert cell("%tracer full") == "UsageError: unknown command 'full'; did you mean --full?\n"
    assert "cannot load the adapter 'nowhere'" in cell("%tracer --adapters nowhere")
    assert cell("%tracer") == "Tracing, with --context=0\n"
    assert "%tracer last" in cell("%tracer --help")


def test_the_last_note_again(cell):
    cell("kept = [left + right]")
    shown = frames_in(cell("kept[0].compute()"))
    assert frames_in(cell("%tracer last")) == shown
    assert "_array.py" in cell("%tracer last --full")
    assert cell("tracer.options().full") == "False"
    assert "did you mean last?" in cell("%tracer lst") and "takes only" in cell("%tracer last --subprocesses")
    assert frames_in(cell("%tracer last  # again")) == shown
    cell("1 / 0")
    assert "(ZeroDivisionError) has no note" in cell("%tracer last")


def test_the_advice_to_rerun_can_be_followed(cell):
    pytest.importorskip("polars")
    cell("import polars as pl\nrows = pl.LazyFrame({'k': [1, 1]})")
    cell(
        "joined = rows.join(rows.unique(), on='k', validate='m:1')\n"
        "joined = joined.join(rows, on='k', validate='m:1')"
    )
    built = cell.name
    assert "use `%tracer last --rerun`" in cell("joined.collect()")
    assert frames_in(cell("%tracer last --rerun"))[0] == f"  {built}, line 2, in <module>"


def test_pending_work(cell):
    cell("import asyncio\nidle = asyncio.create_task(asyncio.sleep(600), name='idler')")
    built = cell.name
    listing = cell("%tracer pending")
    assert "Heartbeat" not in listing and "Heartbeat" in cell("%tracer pending --full")
    cell("idle.cancel()")
    assert listing.startswith(f"1 started here:\n  {built}, line 2") and "idler" in listing
    assert "It was cancelled here:" in cell("await idle")
    assert "It was cancelled here:" in cell("%tracer last")


def test_subprocesses_can_be_turned_off_again(cell):
    variables = "import os; [name for name in ('TRACER', 'TRACER_OPTIONS') if name in os.environ]"
    for undo in ("%tracer reset", "%tracer --no-subprocesses", "%reload_ext tracer"):
        cell("%tracer --subprocesses")
        assert cell(variables) == "['TRACER', 'TRACER_OPTIONS']"
        cell(undo)
        assert cell(variables) == "[]"


def test_advice_on_a_missing_origin_fits_a_notebook(cell):
    cell("%unload_ext tracer")
    cell("early = left - right")
    assert "run `%load_ext tracer`, and then the cell" in cell("early.compute()")
    assert "not found" in cell("%tracer")
    cell("%load_ext tracer")
    assert "run the cell that builds it again" in cell("early.compute()")
