"""Checkpoints that the screen writes by itself, so that a run outlives its kernel."""

import contextlib
import dataclasses
import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jupyter_core.paths import jupyter_data_dir

import netkiln as nk
from netkiln.errors import NetkilnError, StateError
from netkiln.files import move
from netkiln.formats import model_file
from netkiln_widgets.state.auto_run import AutoRun
from netkiln_widgets.state.background import BackgroundRun
from netkiln_widgets.state.changes import with_restored
from netkiln_widgets.state.experiment import Experiment, Setup
from netkiln_widgets.state.journal import Journal, digest
from netkiln_widgets.state.online import Online
from netkiln_widgets.state.training import Training
from netkiln_widgets.storage import model_files, online_file, setup_file
from netkiln_widgets.storage.sweeps import SweepRequest, Sweeps

MOST_KEPT = 5  # for one folder
MOST_DAYS = 30
_NOTE = "netkiln_workbench"
_open: set[Path] = set()  # those of this kernel's open workbenches


class Checkpoint(NamedTuple):
    path: Path
    name: str  # of the data
    epochs: int
    written: float
    rows: int | None  # that have passed, if it is an online run
    sweep: str | None  # its name, if it is one
    kept_as: str | None  # the file among the runs that has the same weights

    @property
    def is_deleted(self) -> bool:
        """Whether the user has since done away with its run, or made it their own under another name."""
        return self.kept_as is not None and not os.path.exists(self.kept_as)


class Recovery:
    """One workbench's checkpoints, of its run and of its sweep, and those that earlier ones in its folder have left."""

    def __init__(self, experiment: Experiment, sweeps: Sweeps) -> None:
        self._experiment, self._sweeps, self._home = experiment, sweeps, Path.cwd()
        self._folder = Path(jupyter_data_dir(), "netkiln", hashlib.sha256(bytes(self._home)).hexdigest()[:16])
        self._path, self._sweep_path = (self._folder / f"{os.getpid()}-{secrets.token_hex(4)}.nk.h5" for _ in "12")
        self._holds: tuple[str, Online | None] = ("", None)  # the digest of any trained weights, and any online run
        self.problem = ""
        self._left = self._find_left()
        _open.update([self._path, self._sweep_path])
        experiment.on_milestone.append(self._write)
        sweeps.on_change.append(self._write_sweep)

    @property
    def offer(self) -> Checkpoint | None:
        """The latest that is left."""
        return next((each for each in self._left if each.path.exists() and not each.is_deleted), None)

    def close(self) -> None:
        _open.difference_update([self._path, self._sweep_path])

    def restore(self) -> None:
        """The checkpoint becomes this workbench's own."""
        if (offer := self.offer) is None:
            return
        experiment, note = self._experiment, model_file.describe(offer.path).notes[_NOTE]
        if offer.rows is not None:
            online_file.restore(experiment, offer.path, note["setup"], self._home)
        else:
            model = nk.load(offer.path, device=experiment.device)
            setup = setup_file.read(note["setup"], self._home).or_with_data(
                experiment.setup.loaded, model.preprocessing
            )
            lesson, journal = model_files.lesson_in(model), Journal.from_note(note["journal"])
            setup = with_restored(setup, model_files.without_notes(model), journal, lesson)
            if offer.sweep:
                self._restore_sweep(offer, setup, note)
                return
            experiment.use_setup(setup)
        move(offer.path, self._path)
        self._left, self._holds = [], (experiment.digest * experiment.setup.trained, experiment.setup.online)

    def discard(self) -> None:
        """The one on offer. Any older one is offered next."""
        if offer := self.offer:
            offer.path.unlink(missing_ok=True)

    def give_up(self) -> None:
        """Deletes this workbench's own checkpoints, and writes no more."""
        self._experiment.on_milestone[:] = [each for each in self._experiment.on_milestone if each != self._write]
        for path in (self._path, self._sweep_path):
            path.unlink(missing_ok=True)

    def saved(self) -> None:
        """A checkpoint of weights that are now in files of the user's is not worth offering."""
        if not self._experiment.busy and all(each in self._experiment.saved.values() for each in self._holds if each):
            self._path.unlink(missing_ok=True)

    def _restore_sweep(self, offer: Checkpoint, setup: Setup, note: dict[str, Any]) -> None:
        present = self._experiment.setup.loaded
        if setup.rows is None and present.rows and present.fingerprint == note["fingerprint"]:
            setup = dataclasses.replace(setup, loaded=present)
        if setup.rows is None:
            raise StateError(f"The sweep needs its data, {offer.name}. Choose or open that, and try again.")
        self._experiment.use_setup(setup.afresh())
        self._sweeps.start(SweepRequest(*note["request"]))
        offer.path.unlink(missing_ok=True)
        self._left = []

    def _write(self, setup: Setup, run: BackgroundRun) -> None:
        note = {"kept_as": run.kept_as and str(run.kept_as)}
        if isinstance(run, Online) and run.row > run.start and not run.error:
            with self._writing(setup) as about:
                online_file.write(self._path, run, {_NOTE: about | note | {"rows": run.row - run.start}})
                is_ours = setup.weights and setup.weights.numbers and self._experiment.is_unsaved(setup)
                self._holds = digest(setup.model) if is_ours and setup.model else "", run
        elif isinstance(run, Training) and run.run.progress.steps:
            with self._writing(setup) as about:
                about["journal"] = dataclasses.asdict(dataclasses.replace(run.journal, weights=digest(run.model)))
                self._holds = model_files.write(self._path, run.model, run.lesson, {_NOTE: about | note}), None
        elif isinstance(run, AutoRun) and run.result and (weights := run.result.weights):
            with self._writing(run.result) as about:
                about["journal"] = dataclasses.asdict(weights.journal)
                self._holds = model_files.write(self._path, weights.model, run.lesson, {_NOTE: about | note}), None

    def _write_sweep(self, is_at_stake: bool) -> None:
        setup, sweep = self._sweeps.around, self._sweeps.sweep
        if not (is_at_stake and sweep and setup and setup.weights):
            self._sweep_path.unlink(missing_ok=True)
            return
        with self._writing(setup) as about:
            about |= {"sweep": sweep.name, "request": self._sweeps.request, "fingerprint": setup.loaded.fingerprint}
            about["journal"] = dataclasses.asdict(setup.weights.journal)
            model_files.write(self._sweep_path, setup.weights.model, None, {_NOTE: about})

    @contextlib.contextmanager
    def _writing(self, setup: Setup) -> Iterator[dict[str, Any]]:
        """Gives the note that every checkpoint has. A full disk must not end the run."""
        with contextlib.suppress(OSError):  # writing into it fails too, and says why
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            yield {"data": setup.rows.name if setup.rows else "", "setup": setup_file.described(setup, self._home)}
            self.problem = ""
        except (NetkilnError, OSError) as error:
            self.problem = f"No checkpoint could be kept, so save the model yourself. {error}"

    def _find_left(self) -> list[Checkpoint]:
        """The latest first. Those that are too old, too many or of deleted runs are removed."""
        left = []
        for path in self._folder.glob("*.nk.h5"):
            with contextlib.suppress(NetkilnError, OSError, LookupError, ValueError):  # damaged, or just taken
                about = model_file.describe(path)
                if not _in_use(path):
                    note, epochs = about.notes[_NOTE], len(about.history.get("loss", ()))
                    kinds = map(note.get, ("rows", "sweep", "kept_as"))
                    left.append(Checkpoint(path, note["data"], epochs, path.stat().st_mtime, *kinds))
        left.sort(key=lambda each: -each.written)
        kept = [each for each in left if time.time() - each.written < MOST_DAYS * 86400 and not each.is_deleted]
        for each in (each for each in left if each not in kept[:MOST_KEPT]):
            with contextlib.suppress(OSError):
                each.path.unlink()
        return kept[:MOST_KEPT]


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
