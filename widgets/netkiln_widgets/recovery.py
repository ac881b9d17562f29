"""Checkpoints that the screen writes by itself, so that a run outlives its kernel."""

import contextlib
import dataclasses
import hashlib
import os
import secrets
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jupyter_core.paths import jupyter_data_dir

import netkiln as nk
from netkiln.errors import NetkilnError
from netkiln.formats import model_file
from netkiln_widgets import setup_file
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.history import Moment
from netkiln_widgets.journal import Journal, digest
from netkiln_widgets.training import Training

MOST_KEPT = 5  # for one folder
MOST_DAYS = 30
_NOTE = "netkiln_workbench"
_open: set[Path] = set()  # those of this kernel's open workbenches


class Checkpoint(NamedTuple):
    path: Path
    name: str  # of the data
    epochs: int
    written: float


class Recovery:
    """One workbench's checkpoint, and the latest that an earlier one in the same folder has left."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._home = experiment, Path.cwd()
        self._folder = Path(jupyter_data_dir(), "netkiln", hashlib.sha256(bytes(self._home)).hexdigest()[:16])
        self._path = self._folder / f"{os.getpid()}-{secrets.token_hex(4)}.nk.h5"
        self._holds: Training | None = None
        self.problem = ""
        self.offer = self._latest_left()
        _open.add(self._path)
        experiment.on_milestone.append(self._write)

    def close(self) -> None:
        _open.discard(self._path)

    def restore(self) -> None:
        """The checkpoint becomes this workbench's own."""
        if self.offer is None:
            return
        experiment, model = self._experiment, nk.load(self.offer.path, device=self._experiment.device)
        note = model.notes.pop(_NOTE)
        setup_file.use(experiment, note["setup"], self._home)
        settings = experiment.optimizer, experiment.run_options
        experiment.use_model(model)
        experiment.optimizer, experiment.run_options = settings
        fields: Any = {name: tuple(x) if isinstance(x, list) else x for name, x in note["journal"].items()}
        experiment.setup.beginning, experiment.setup.restored = Journal(**fields), True
        self.offer.path.replace(self._path)
        self.offer = self._holds = None

    def discard(self) -> None:
        if self.offer:
            self.offer.path.unlink(missing_ok=True)
        self.offer = None

    def saved(self) -> None:
        """A checkpoint of weights that are now in a file of the user's is not worth offering."""
        setup = self._experiment.setup
        if not self._experiment.busy and self._holds is setup.training and (setup.training or setup.restored):
            self._path.unlink(missing_ok=True)

    def _write(self, moment: Moment, training: Training) -> None:
        if not training.run.progress.steps:
            return
        model, data = training.model, moment.setup.data
        note = {
            "data": data.name if data else "",
            "setup": setup_file.described(moment, self._home),
            "journal": dataclasses.asdict(dataclasses.replace(training.journal, weights=digest(model))),
        }
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            contents = model._contents(model._settings)
            model_file.write(self._path, dataclasses.replace(contents, notes={**contents.notes, _NOTE: note}))
            self._holds, self.problem = training, ""
        except (NetkilnError, OSError) as error:  # a full disk must not end the run
            self.problem = f"No checkpoint could be kept, so save the model yourself. {error}"

    def _latest_left(self) -> Checkpoint | None:
        left = []
        for path in self._folder.glob("*.nk.h5"):
            with contextlib.suppress(NetkilnError, OSError, LookupError, ValueError):  # damaged, or just taken
                about = model_file.describe(path)
                if not _in_use(path):
                    epochs = len(about.history.get("loss", ()))
                    left.append(Checkpoint(path, about.notes[_NOTE]["data"], epochs, path.stat().st_mtime))
        left.sort(key=lambda each: -each.written)
        kept = [each for each in left[:MOST_KEPT] if time.time() - each.written < MOST_DAYS * 86400]
        for each in left[len(kept) :]:
            with contextlib.suppress(OSError):
                each.path.unlink()
        return next(iter(kept), None)


def _in_use(path: Path) -> bool:
    """Whether the workbench that has this checkpoint is still open."""
    pid = int(path.name.partition("-")[0])
    if pid == os.getpid():
        return path in _open
    try:
        # A process number is used again, but only by one that starts after the checkpoint's was gone.
        kernel = psutil.Process(pid)
        return bool(kernel.status() != psutil.STATUS_ZOMBIE and kernel.create_time() < path.stat().st_mtime)
    except psutil.Error:
        return False
