"""Starts each kind of Jupyter server, with its kernel in the same environment or in another."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from browser.lab_driver import SOURCES, Server, wait_until

NEWEST = Path(sys.prefix)
BASE_URL = "/user/ada/"  # as on JupyterHub


def environment_named(variable):
    assert variable in os.environ, "Run .ci/check-front-ends, which makes the environments that these tests need."
    return Path(os.environ[variable])


@contextlib.contextmanager
def serve(home, command, page, *, kernel, kernel_path=()):
    """Runs the command in `home`/notebooks. The page gets its widgets' code from the environment of the `kernel`."""
    folder, log = home / "notebooks", home / "jupyter.log"
    argv = [str(kernel / "bin/python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    env = {"PYTHONPATH": os.pathsep.join(map(str, [*kernel_path, *SOURCES]))}
    files = {
        "first/kernels/python3/kernel.json": {
            "argv": argv,
            "display_name": "Python 3",
            "language": "python",
            "env": env,
        },
        "config/nbconfig/notebook.json": {
            "load_extensions": {"anywidget/extension": True, "jupyter-js-widgets/extension": True}
        },
        "config/labconfig/page_config.json": {"disabledExtensions": {"@jupyterlab/debugger-extension": True}},
        "config/lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings": {
            "fetchNews": "false",
            "checkForUpdates": False,
        },
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(content))
    searched = [home / "first", SOURCES[1] / "netkiln_widgets/lab", kernel / "share/jupyter"]
    variables = {f"JUPYTER_{name.upper()}_DIR": str(home / name) for name in ("config", "data", "runtime")}
    variables |= {"JUPYTER_PATH": os.pathsep.join(map(str, searched)), "IPYTHONDIR": str(home / "ipython")}
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, SOURCES)), "JUPYTER_TOKEN": (token := os.urandom(16).hex())}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--no-browser", f"--port={port}"],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def answers():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(answers, "the server")
        yield Server(f"http://127.0.0.1:{port}{BASE_URL}{page}?token={token}", folder)
    finally:
        process.terminate()
        process.wait()
        print(log.read_text())  # which pytest shows if the test fails
