"""`netkiln lab`, and the JupyterLab extension: its bundle in `labextensions/`, and its kernel's side in `tabs`."""

import json
import os
import sys
import tempfile
import uuid
from importlib.metadata import version
from pathlib import Path

__all__ = ["launch"]


def launch(jupyter_args: list[str]) -> int:
    """Runs JupyterLab, open on a workbench, until it is shut down. It changes nothing for a plain `jupyter lab`."""
    from ipykernel.kernelspec import write_kernel_spec
    from jupyterlab.labapp import LabApp  # slow, and of no use to a kernel that imports `tabs`

    # pip leaves version 7 where it finds it, for Colab's sake, and that version does not bound its part in JupyterLab.
    if version("ipywidgets").startswith("7.") and not version("jupyterlab_widgets").startswith("1."):
        advice = "If the workbench stays empty, run: python -m pip install --upgrade ipywidgets"
        print(f"This JupyterLab draws the widgets of ipywidgets 8, but 7 is installed. {advice}", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="netkiln-lab-") as folder:
        # This interpreter wins over a "python3" kernel from another environment, and this package's own bundle over
        # the copy that an editable install made of an earlier one.
        write_kernel_spec(Path(folder, "kernels", "python3"))
        search_first("JUPYTER_PATH", folder, str(Path(__file__).parent))

        # The extension opens a workbench once for each mark that it finds in its page.
        Path(folder, "labconfig").mkdir()
        Path(folder, "labconfig", "page_config.json").write_text(json.dumps({"netkilnStart": uuid.uuid4().hex}))
        search_first("JUPYTER_CONFIG_PATH", folder)
        LabApp.launch_instance(["--allow-root", *jupyter_args])  # type: ignore[no-untyped-call]
    return 0


def search_first(variable: str, *folders: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))
