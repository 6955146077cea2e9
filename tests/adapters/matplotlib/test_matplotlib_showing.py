"""Drawings that the program does not ask for by name: `show`, and a notebook's inline output."""

import io
import re
import sys

import pytest

import tracer
from tests.support import ROOT, blamed_line, caught, run_python, write_source

plt = pytest.importorskip("matplotlib.pyplot", reason="matplotlib is not installed")

BACKEND = """
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

class Window(FigureManagerBase):
    def show(self):
        self.canvas.draw()

class FigureCanvas(FigureCanvasAgg):
    manager_class = Window
"""


def test_show_prints_what_the_manual_has_for_savefig(tmp_path):
    page = (ROOT / "docs/matplotlib.md").read_text(encoding="utf-8")
    write_source(tmp_path / "window.py", BACKEND)
    program = re.search(r"(?s)```python\n(.*?)```", page)[1]
    write_source(tmp_path / "costs.py", program.replace('savefig("costs.png")', "show()"))
    command, shown = re.search(r"(?s)```console\n(.*?)```", page)[1].split("\n...\n")
    printed = run_python(*command.split()[2:], cwd=tmp_path, MPLBACKEND="module://window").stderr
    assert re.sub(r"(?m)^ +[~^]+\n", "", printed.replace(f"{tmp_path}/", "")).endswith(shown)
    assert printed.count("was built here:") == 1 and "TracerWarning" not in printed


@pytest.fixture
def cell(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    client = manager.client()
    client.start_channels()

    def run(source):
        outputs = []
        client.execute_interactive(source, output_hook=lambda m: outputs.append(m["content"]), timeout=120)
        texts = [text for each in outputs for text in (*each.get("traceback", ()), *each.get("data", ()))]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(texts))

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.slow
def test_inline_output_in_a_real_kernel(cell):
    cell("%load_ext tracer")
    assert "image/png" in cell("import matplotlib.pyplot as plt\nfig, ax = plt.subplots(figsize=(2, 1))")
    shown_again = cell("ax.set_title('$x_1_2$')\nfig")
    at_the_cells_end = cell("plt.plot([1], label='${$')\nplt.legend();")
    by_show = cell("plt.imshow([[1, 2]])\nplt.clim(5, 0)\nplt.show()")
    for output, place in (
        (shown_again, "3], line 1"),
        (at_the_cells_end, "4], line 1"),
        (by_show, "5], line 2"),
    ):
        notes = output.split("was built here:\n")[1:]
        assert notes, output
        assert all(note.splitlines()[1] == f"  Cell In[{place}, in <module>" for note in notes)
        assert len(notes) == output.count("Traceback (most recent call last)\n")  # one for each failure


def test_a_file_that_cannot_be_written_is_no_artists_fault(traced, tmp_path):
    plt.title("fine")
    assert tracer.explain(caught(plt.savefig, tmp_path / "missing" / "figure.png")) is None


def test_without_latex_only_a_call_that_asked_for_it_is_named(traced, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    text = plt.figure().text(0, 0, "a", usetex=True)
    text.set_text(str(tmp_path))  # which is in no cache
    assert "usetex=True" in blamed_line(caught(plt.savefig, io.BytesIO()))
    with plt.rc_context({"text.usetex": True}):
        plt.figure().text(0, 0, str(tmp_path))
        assert tracer.explain(caught(plt.savefig, io.BytesIO())) is None


def test_an_artist_from_before_the_trace():
    (line,) = plt.plot([1, 2, 3])
    with tracer.trace():
        line.set_ydata([1, 2])
        assert blamed_line(caught(plt.savefig, io.BytesIO())) == "line.set_ydata([1, 2])"


def test_a_setter_that_ran_between_two_traces():
    with tracer.trace():
        plt.title("fine")
    plt.title("${$")
    with tracer.trace():
        assert not tracer.explain(caught(plt.savefig, io.BytesIO())).certain
