"""A PostgreSQL server of the tests' own, on loopback and in a temporary folder."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_programs():
    """The folder of `initdb` and `postgres`, or None. Debian keeps them off the PATH."""
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running_server(programs):
    """Gives the part of its URL that follows the scheme."""
    account, password = _account(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if account:
            os.chown(folder, account["user"], account["group"])
            os.chown(f"{folder}/password", account["user"], account["group"])
        options = {"cwd": folder, "text": True, **account}
        initdb = [programs / "initdb", "-D", "data", "-U", "tests", "-A", "password", "--pwfile=password"]
        done = subprocess.run(
            [*initdb, "--no-sync", "--locale=C", "-E", "UTF8"], capture_output=True, **options
        )
        assert done.returncode == 0, done.stderr
        port = _free_port()
        command = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        # After the start it logs nothing, so the pipe cannot fill.
        command += ["-c", "log_min_messages=log", "-c", "log_checkpoints=off"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as server:
            try:
                _wait_until_ready(server)
                yield f"tests:{password}@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGQUIT)


def _wait_until_ready(server):
    log = []
    for line in server.stderr:
        if "ready to accept connections" in line:
            return
        log.append(line)
    raise AssertionError("PostgreSQL did not start:\n" + "".join(log))
