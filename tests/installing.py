"""Really installs small distributions, with pip and without a network."""

import subprocess
import sys
import textwrap
import zipfile


def build_wheel(folder, name, files, entry_points=""):
    metadata = f"{name}-1.0.dist-info"
    contents = {path: textwrap.dedent(source).lstrip("\n") for path, source in files.items()} | {
        f"{metadata}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{metadata}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{metadata}/entry_points.txt": entry_points,
    }
    record = f"{metadata}/RECORD"
    contents[record] = "".join(f"{path},,\n" for path in [*contents, record])
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in contents.items():
            wheel.writestr(member, text)
    return path


def install(target, wheels, *requirements):
    """A name is found among `wheels`, as in an index. A path is installed as a file."""
    options = ["--quiet", "--no-index", "--no-compile", "--find-links", wheels, "--target", target]
    subprocess.run(
        [sys.executable, "-m", "pip", "--isolated", "install", *options, *requirements], check=True
    )
