"""Serves the page with Voilà, which gives each visitor a kernel and passes on only the messages of widgets."""

import logging
import os
import secrets
import shutil
import socket
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Any

import nbformat
import tornado.ioloop
from ipykernel.kernelspec import write_kernel_spec
from traitlets.config import Config
from voila.app import Voila

import netkiln as nk
from netkiln.errors import OptionError
from netkiln.model.definitions import run_definitions
from netkiln_widgets.lab import search_first

LOOPBACK, FIRST_PORT = "127.0.0.1", 8866
_PORTS_TO_TRY, _IDLE_SECONDS = 20, 600
_TEMPLATE = "netkiln"


class _OnePage(Voila):
    def init_handlers(self) -> list[Any]:
        """It serves the files of our template alone."""
        ours = rf"/voila/templates/({_TEMPLATE}/static/[\w.-]+)"
        routes = super().init_handlers()
        return [(ours if route.startswith("/voila/templates/") else route, *rest) for route, *rest in routes]


def serve(model: str, definitions: list[str], port: int | None, device: str, *, dark: bool, browser: bool) -> None:
    """Until it is interrupted. Without a `port`, it takes the first that is free."""
    definitions = run_definitions(definitions)
    nk.load(model, device=device).close()  # so that a fault of the file is told here, and not on the page
    retries = 0 if port else _PORTS_TO_TRY  # another app that is starting may take the port before this one listens
    port, token = _free_port(port), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="netkiln-app-", ignore_cleanup_errors=True) as name:
        folder, title = Path(name), Path(model).name
        copy = shutil.copyfile(Path(model).expanduser(), folder / "model.h5")  # which may be saved over meanwhile
        write_kernel_spec(folder / "kernels" / "python3", extra_arguments=["--log-level=ERROR"])
        shutil.copytree(Path(__file__).with_name("template"), folder / "voila" / "templates" / _TEMPLATE)
        search_first("JUPYTER_PATH", name)

        given = str(copy), title, device, definitions
        cell = f"from netkiln_widgets.app.page import AppPage\npage = AppPage{given!a}\npage"
        notebook: Any = nbformat.v4
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        written = notebook.new_notebook(
            cells=[notebook.new_code_cell(cell)], metadata={"kernelspec": kernel, "title": title}
        )
        (folder / "page").mkdir()
        (path := folder / "page" / "app.ipynb").write_text(notebook.writes(written), encoding="utf-8")

        # As arguments and with no configuration files, since a user's settings for Voilà must not open it wider.
        app = _OnePage(
            config=_config(dark),
            config_file_paths=[],
            notebook_path=os.fspath(path),
            ip=LOOPBACK,
            port=port,
            port_retries=retries,
            token=token,
            open_browser=False,
            log_level=logging.ERROR,
            connection_dir_root=name,
            # The first refuses a host name that only points here, and the second spares a warning.
            tornado_settings={"allow_remote_access": False, "ws_ping_timeout": 30_000},
        )
        app.initialize([])
        tornado.ioloop.IOLoop.current().add_callback(_announce, title, app, browser)
        tornado.ioloop.PeriodicCallback(lambda: None, 500).start()  # Windows hears Ctrl-C only when the loop wakes
        app.start()


def _config(dark: bool) -> Config:
    config = Config()
    config.VoilaConfiguration.update(
        template=_TEMPLATE,
        theme="dark" if dark else "light",
        file_allowlist=[],
        allow_template_override="NO",
        allow_theme_override="NO",
        extension_allowlist=[
            "anywidget",
            "@voila-dashboards/widgets-manager8",
            "@voila-dashboards/widgets-manager7",
            "@jupyter-widgets/jupyterlab-manager",
        ],
    )
    config.VoilaExecutor.startup_timeout = 300  # a first start may be slow, as under a virus scanner
    # A page that is closed ends its kernel. This is for one that could not say so.
    config.MappingKernelManager.update(cull_idle_timeout=_IDLE_SECONDS, cull_interval=60, cull_connected=False)
    return config


def _announce(title: str, app: Voila, browser: bool) -> None:
    url = f"http://{LOOPBACK}:{app.port}/?token={app.token}"
    print(f"{title} is served to this computer alone, at\n\n    {url}\n\nPress Ctrl-C to stop.", flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _free_port(wanted: int | None) -> int:
    if wanted is not None and not 0 < wanted < 2**16:
        raise OptionError(f"A port is a number from 1 to 65535, not {wanted}. Leave --port out to get a free one.")
    for port in [wanted] if wanted else [*range(FIRST_PORT, FIRST_PORT + _PORTS_TO_TRY), 0]:
        try:
            with socket.create_server((LOOPBACK, port)) as probe:
                return probe.getsockname()[1]
        except OSError as error:
            cause = "is not allowed" if isinstance(error, PermissionError) else "is taken by another program"
    raise OptionError(f"Port {wanted} {cause}. Choose another with --port, or leave that out to get a free one.")
