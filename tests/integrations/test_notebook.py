import re
import shutil
import sys

import pytest

pytest.importorskip("ipykernel")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")


@pytest.fixture
def cell(tmp_path, monkeypatch):
    from jupyter_client import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run(source):
        messages = []
        client.execute_interactive(source, output_hook=lambda m: messages.append(m["content"]), timeout=60)
        texts = [text for m in messages for text in (*m.get("traceback", ()), *m.get("data", {}).values())]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(texts))

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_in_a_real_kernel(cell):
    cell("%load_ext tracer")
    cell("import executor\nleft, right = executor.asarray([1, 2]), executor.asarray([1, 2, 3])")
    cell("kept = []\nkept.append(left + right)")
    cell("# edited\nfine = left + left")
    origin = cell("kept[0].compute()").partition("was built here:\n")[2]
    assert origin.splitlines()[1:3] == ["  Cell In[3], line 2, in <module>", "    kept.append(left + right)"]
    if shutil.which("dot"):
        assert "<svg" in cell("executor.draw(fine)")
    cell("%unload_ext tracer")
    assert "has no recorded origin" in cell("(left - right).compute()")
