import re
import subprocess

import pytest

from tests.support import run_python, write_source

pytest.importorskip("PyInstaller")

APP = """
    import asyncio, concurrent.futures, tracer

    async def job():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            parsing = pool.submit(int, "ten")
        return parsing.result()

    async def main():
        task = asyncio.create_task(job())
        await task

    tracer.trace().start()
    asyncio.run(main())
"""


@pytest.mark.slow
def test_an_app_keeps_its_adapters_and_gains_no_engine(tmp_path):
    write_source(tmp_path / "app.py", APP)
    built = run_python("-m", "PyInstaller", "app.py", cwd=tmp_path, PYINSTALLER_CONFIG_DIR=str(tmp_path))
    assert built.returncode == 0, built.stderr
    printed = subprocess.run([tmp_path / "dist/app/app"], capture_output=True, text=True, timeout=60).stderr
    note = printed.partition("the pool job int, was built here:")[2]
    assert "TracerWarning" not in printed
    assert re.findall(r'File "(.*)", line (\d+)', note) == [
        ("app.py", "13"),
        ("app.py", "9"),
        ("app.py", "5"),
    ]
    contents = (tmp_path / "build/app/PYZ-00.toc").read_text()
    assert "'tracer.adapters.dask'" in contents
    assert not re.findall(r"\('(dask|polars|numpy|sqlalchemy|IPython|pygments|dramatiq|gevent)'", contents)
