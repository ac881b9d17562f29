"""`netkiln lab`: JupyterLab, open on a running workbench."""

import os
import tempfile
from pathlib import Path

from ipykernel.kernelspec import write_kernel_spec
from jupyterlab.labapp import LabApp

__all__ = ["launch"]


def launch(jupyter_args: list[str]) -> int:
    """Runs JupyterLab until it is shut down. Nothing is installed: a plain `jupyter lab` stays as it was."""
    with tempfile.TemporaryDirectory(prefix="netkiln-lab-") as kernels:
        # JUPYTER_PATH is searched first, so this interpreter wins over a "python3" kernel from another environment.
        write_kernel_spec(Path(kernels, "kernels", "python3"))
        # This package's folder holds the extension that opens the notebook and runs its cell.
        folders = [kernels, str(Path(__file__).parent), os.environ.get("JUPYTER_PATH")]
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, folders))
        LabApp.launch_instance(["--allow-root", *jupyter_args])  # type: ignore[no-untyped-call]
    return 0
