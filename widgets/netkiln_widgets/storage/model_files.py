"""Model files with the screen's notes: what a model has learned from, and for a kept run its whole set-up."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.data import SAMPLES
from netkiln.experiments.record import NOTE as RUN_NOTE
from netkiln.formats import model_file
from netkiln.model.paths import path_to_save
from netkiln_widgets.sources.kinds import SampleSource
from netkiln_widgets.sources.precedent import EarlierChoices
from netkiln_widgets.state.changes import with_model
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.journal import Journal, digest
from netkiln_widgets.state.loaded_data import LoadedData
from netkiln_widgets.state.run_options import RunOptions
from netkiln_widgets.state.setup import Setup
from netkiln_widgets.state.weights import Lesson, Numbers, Origin
from netkiln_widgets.storage import setup_file

SETUP_NOTE = "netkiln_setup"  # where the data is, and the screen's settings
LESSON_NOTE = "netkiln_data"  # how the data was read and split, without its place


def write(
    path: Path, model: nk.Model, lesson: Lesson | None, notes: Mapping[str, Any] = {}, *, small: bool = False
) -> str:
    """`notes` are added to the model's. Returns the digest of the weights that were written."""
    contents = model._contents()
    written = Numbers(contents)
    contents = replace(contents, notes={**contents.notes, **lesson_note(lesson, written.weights_digest), **notes})
    model_file.write(path_to_save(path), contents.for_prediction() if small else contents)
    return written.digest


def lesson_note(lesson: Lesson | None, weights: str) -> dict[str, Any]:
    if lesson is None:
        return {}
    choices = lesson.choices and lesson.choices._asdict()
    return {LESSON_NOTE: {"name": lesson.name, "fingerprint": lesson.fingerprint, "weights": weights, "how": choices}}


def lesson_in(model: nk.Model) -> Lesson | None:
    """From its notes. It has no fingerprint if the model has been trained on since they were written."""
    note, record = (_note(model, key) for key in (LESSON_NOTE, RUN_NOTE))
    name, fingerprint = note.get("name"), note.get("fingerprint") if note.get("weights") == digest(model) else ""
    if not note.get("weights") and record:
        is_current = record.get("epochs") == len(model.history.get("loss", ())) and not record.get("online")
        name, fingerprint = record.get("data"), record.get("fingerprint") if is_current else ""
    try:
        choices = EarlierChoices(**note["how"])
    except (LookupError, TypeError):
        choices = None
    return Lesson(str(name), str(fingerprint), choices) if name else None


def without_notes(model: nk.Model) -> nk.Model:
    """It keeps the user's own."""
    model.notes = {key: each for key, each in model.notes.items() if not key.startswith("netkiln_")}
    return model


def use_model(experiment: Experiment, model: nk.Model) -> None:
    """One from code."""
    origin, journal = Origin("code"), Journal.of_given(model)
    experiment.use_setup(with_model(experiment.settled(), model, origin, journal, lesson_in(model)))


def open_model(experiment: Experiment, path: Path) -> None:
    """A kept run also brings its settings, and its data if that can be found."""
    path = path.expanduser().absolute()
    with caught_warnings() as remarks:  # such as of a Keras optimizer that netkiln lacks
        model = nk.load(path, device=experiment.device)
    lesson, record, note = lesson_in(model), _note(model, RUN_NOTE), _note(model, SETUP_NOTE)
    old = _without_suggestions(experiment.settled())
    if record:
        settings = replace(old.settings, options=setup_file.options_in(note))
        old = replace(old, loaded=_data_of_run(record, note, path.parent, old.loaded), settings=settings)
    origin = Origin("file", path.name.removesuffix(".nk.h5" * bool(record)), remark="\n".join(remarks))
    new = with_model(old, without_notes(model), origin, Journal.of_file(model, path), lesson)
    experiment.use_setup(_with_options_of(new, record.get("options")) if record else new)


def _without_suggestions(setup: Setup) -> Setup:
    """What a template has set, such as the epochs, was meant for another network. The user's own settings stay."""
    return replace(setup, settings=setup.settings.suggesting(nk.Adam(), RunOptions(), insist=False))


def _note(model: nk.Model, key: str) -> dict[str, Any]:
    return note if isinstance(note := model.notes.get(key), dict) else {}


def _data_of_run(record: dict[str, Any], note: dict[str, Any], folder: Path, present: LoadedData) -> LoadedData:
    if present.rows and present.fingerprint == record.get("fingerprint"):
        return present
    if note.get("data"):
        return setup_file.data_in(note, folder, None)
    if isinstance(name := record.get("data"), str) and name in SAMPLES:
        sample = LoadedData.of(SampleSource(name))
        return sample if sample.fingerprint == record.get("fingerprint") else present
    return present


def _with_options_of(setup: Setup, fit: Any) -> Setup:
    """With those of `fit` that a model does not remember."""
    fit = fit if isinstance(fit, dict) else {}
    names = {"epochs": "epochs", "method": "learner", "update_every": "update_every"}
    found = {ours: fit[name] for name, ours in names.items() if fit.get(name)}
    found |= {"truncate": fit.get("truncate"), "balance_classes": fit.get("class_weight") == "balanced"}
    return replace(setup, settings=replace(setup.settings, options=setup.settings.options.replace(**found)))
