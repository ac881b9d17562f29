"""The `netkiln` command."""

import argparse
import errno
import os
import sys
import warnings
from collections.abc import Sequence

import netkiln as nk
from netkiln.console import redirect_as_utf8
from netkiln.data import write_csv
from netkiln.devices import auto_reason
from netkiln.errors import DeviceError
from netkiln.keras_hints import check_suffix
from netkiln.model.definitions import run_definitions
from netkiln.model.paths import checked_path
from netkiln.notebook import widgets

_CLOSED_ON_WINDOWS = ("nt", errno.EINVAL, None)


def _predict(arguments: argparse.Namespace) -> None:
    run_definitions(arguments.definitions)
    model = nk.load(arguments.model, device=arguments.device)
    options = {name: getattr(arguments, name) for name in ("probabilities", "keep", "intervals")}
    frame = model.predict(arguments.data, **options)
    if arguments.output:
        check_suffix(arguments.output, "CSV", "End it in .csv.")
    write_csv(frame, arguments.output or sys.stdout)


def _app(arguments: argparse.Namespace) -> None:
    options = {"dark": arguments.dark, "browser": not arguments.no_browser}
    widgets("app.server").serve(arguments.model, arguments.definitions, arguments.port, arguments.device, **options)


def _info(arguments: argparse.Namespace) -> None:
    from netkiln import overview

    run_definitions(arguments.definitions)
    print(overview.of_file(checked_path(arguments.model)))


def _devices(arguments: argparse.Namespace) -> None:
    if arguments.check is None:
        print(*nk.devices(), "", auto_reason(), sep="\n")
        return
    from netkiln.device_check import report

    failures = 0
    for line in report(arguments.check):
        print(line.text, flush=True)
        failures += line.failed
    if failures:
        raise DeviceError(f"{failures} of the checks failed. Do not train on a device that fails one.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="netkiln", description="A neural-network workbench for JupyterLab.")
    parser.add_argument("--version", action="version", version=f"netkiln {nk.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parser("lab", help="open JupyterLab on the workbench; further arguments go to Jupyter")

    predict = commands.add_parser("predict", help="predict the rows of a file, as CSV")
    predict.add_argument("model", metavar="MODEL", help="a saved model")
    predict.add_argument("data", metavar="DATA", help="the raw rows")
    predict.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    predict.add_argument("--probabilities", action="store_true", help="add each class's probability")
    about = "add the range that holds this share of the actual values, such as 0.9; may repeat"
    predict.add_argument("--interval", dest="intervals", metavar="SHARE", type=float, action="append", help=about)
    predict.add_argument("--keep", metavar="COLUMN", action="append", default=[], help="copy this column; may repeat")
    predict.add_argument("--device", default="auto", help="one that `netkiln devices` lists")
    predict.set_defaults(run=_predict)

    app = commands.add_parser("app", help="serve a page on which to try a saved model, to this computer alone")
    app.add_argument("model", metavar="MODEL", help="a saved model")
    app.add_argument("--port", type=int, help="by default 8866, or the next that is free")
    app.add_argument("--no-browser", action="store_true", help="only print the page's address")
    app.add_argument("--dark", action="store_true", help="use the dark theme")
    app.add_argument("--device", default="auto", help="one that `netkiln devices` lists")
    app.set_defaults(run=_app)

    info = commands.add_parser("info", help="describe a saved model")
    info.add_argument("model", metavar="MODEL", help="a saved model")
    info.set_defaults(run=_info)

    about = "first run this Python file, which registers layers of your own that the model needs; may repeat"
    for each in (predict, app, info):
        each.add_argument("--definitions", metavar="FILE", action="append", default=[], help=about)

    devices = commands.add_parser("devices", help="list the devices, and why any is unavailable")
    about = "test every kind of kernel against numpy, and time it: on these devices, or on all"
    devices.add_argument("--check", metavar="DEVICE", nargs="*", help=about)
    devices.set_defaults(run=_devices)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        if words[:1] == ["lab"]:
            return widgets("lab").launch(words[1:])
        arguments = _parser().parse_args(words)
        redirect_as_utf8()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"netkiln: warning: {message}", file=sys.stderr)
            arguments.run(arguments)
        sys.stdout.flush()
    except nk.NetkilnError as error:
        print(f"netkiln: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        # The reader, such as `head`, has had enough. Windows calls that an invalid argument.
        if not isinstance(error, BrokenPipeError) and (os.name, error.errno, error.filename) != _CLOSED_ON_WINDOWS:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
