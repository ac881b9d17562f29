"""Predicting all the rows of a file, to a CSV file."""

import itertools
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from netkiln import Model
from netkiln.captured_warnings import caught_warnings
from netkiln.data import Preprocessing, read_table, write_csv
from netkiln.data.pictures.masks import MaskPreprocessing
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.errors import FileError, NetkilnError, StateError
from netkiln.evaluation.conformal import LEVELS
from netkiln.network.ports import open_shape
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import Words, column, counted, is_visible, on_change, row, set_visible, styled
from netkiln_widgets.controls.file_writer import Written
from netkiln_widgets.controls.files import Files, without_upload_folders
from netkiln_widgets.controls.pager import Pager
from netkiln_widgets.controls.table_preview import ROWS, TablePreview
from netkiln_widgets.panes.facts import labelled
from netkiln_widgets.panes.forecast import number_form
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.kinds import is_upload
from netkiln_widgets.sources.named import as_columns, inputs_in
from netkiln_widgets.sources.opening import ARRAY_SUFFIXES
from netkiln_widgets.state.experiment import Experiment

UNTRAINED = "Train the network first. You can then try it here, and predict the rows of another file."


class FilePane(Pane):
    def __init__(
        self, experiment: Experiment, files: Files, working: Callable[[str], AbstractContextManager[None]]
    ) -> None:
        super().__init__(experiment)
        self._working = working
        self.box = files.opener("Rows to predict", self._open, "a table, arrays, images or sounds")
        self.probabilities = lazy_widgets.Checkbox(
            description="Probabilities", indent=False, tooltip="Add a column for each class's probability"
        )
        self.interval = lazy_widgets.Dropdown(
            description="Interval",
            options=[("none", 0), *((f"{level:.0%}", level) for level in LEVELS)],
            tooltip="Add the range that should hold this share of the actual values",
        )
        self.keep = lazy_widgets.SelectMultiple(
            description="Columns to keep", rows=12, tooltip="Copied beside the predictions. Ctrl-click for several."
        )
        self.writer = files.csv_writer("Write all the predictions to this file", self._write)
        self.expects, self.status = Words("", "quiet"), Words()
        self.warnings = Words("", "notice")
        self.grid, self.pager = TablePreview(), Pager(ROWS, self.handler(self._turn))
        on_change(self.probabilities, self.handler(self._again))
        on_change(self.interval, self.handler(self._again))
        on_change(self.keep, self.handler(self._again))

        choices = [styled(self.probabilities, "flag"), styled(self.interval, "interval")]
        options = column([*choices, styled(self.keep, "field"), self.expects], "options")
        self._files = row([*self.box.widgets, self.writer.widget], "form")
        told = row([self.status, self.pager.widget], "spread")
        contents = [self._files, self.writer.question, told, self.warnings, self.grid.widget]
        self.widget = row([options, column(contents, "contents")], "body", "predicting")
        self._path: Path | None = None
        self._rows: Any = None  # a table as read, so that a change of options does not read it again
        self._spelled: pd.DataFrame | None = None  # the same, as text
        self._reading_warnings: list[str] = []
        self._shown = pd.DataFrame()
        self._made_by: tuple[object, ...] = ()

    def refresh(self) -> None:
        setup = self.experiment.setup
        model = setup.predictor or setup.model
        known = model._deciding() if model and not self.experiment.busy else model and model.preprocessing
        if self._made_by[:1] != (model,):
            self._made_by = (model,)
            self._forget()
        elif self._path and self._made_by != self._weights():
            self.status.show(_outdated(str(self._made_by[-1]), self.experiment.digest))
        if not self._path:
            whose = "" if model is setup.model else " The copy that has learned online predicts them."
            self.status.show(f"Open or upload the rows to predict.{whose}" if setup.predictor else UNTRAINED)
        lines = known.describe() if known else _arrays_wanted(setup.model) if setup.model and setup.trained else []
        self.expects.show("\n".join(f"• {line}" for line in lines))
        set_visible(self._files, setup.predictor)
        set_visible(self.probabilities, known and known.task == "classes" and not known.predicts_masks)
        set_visible(self.interval, model and model._kept.held_out and known and known.task == "numbers")
        set_visible(self.keep, self.keep.options)
        self.writer.show(f"{self._path.name.partition('.')[0]}-predictions.csv" if self._path else "", bool(self._path))

    def _forget(self) -> None:
        self._path, self._rows, self._spelled, self._reading_warnings = None, None, None, []
        self.keep.options = ()
        self._shown, self.pager.start = pd.DataFrame(), 0
        self._turn()
        self.warnings.show("")
        self.writer.forget()

    def _turn(self) -> None:
        self.pager.show(len(self._shown), "Rows")
        page = self._shown.iloc[self.pager.start :][:ROWS]
        columns = {name: each if name in self.keep.value else _rounded(each) for name, each in page.items()}
        self.grid.show(pd.DataFrame({name: each.array for name, each in columns.items()}))

    def _weights(self) -> tuple[object, ...]:
        setup = self.experiment.setup
        return (
            setup.predictor or setup.model,
            self.experiment.digest or object(),
        )  # which equals nothing, while they move

    def _open(self, path: Path) -> None:
        model, kept = self.experiment.setup.predictor, self.keep.value
        self._forget()
        rows: Any = path.expanduser().absolute()
        with self._working(f"Reading {path.name}"), caught_warnings() as caught:
            known = getattr(model.preprocessing, "inner", model.preprocessing) if model else None  # an autoencoder's
            if isinstance(known, TablePreprocessing | SeriesPreprocessing):
                rows = known.read(rows)
                self.keep.options = list(rows.columns)
                self.keep.value = [name for name in kept if name in rows.columns]
            elif model and not known and (path.suffix.lower() in ARRAY_SUFFIXES or not model._network.has_one_way):
                rows = inputs_in(rows, [each.name for each in model._network.inputs])
        self._rows, self._reading_warnings = rows, caught
        self._predict(path)
        self._path = path

    def _again(self, _value: object) -> None:
        if self._path:
            self.writer.forget()
            self._predict(self._path)

    def _predict(self, path: Path) -> pd.DataFrame:
        if (model := self.experiment.setup.predictor) is None:
            raise StateError(UNTRAINED)
        known = model.preprocessing
        probabilities = self.probabilities.value and is_visible(self.probabilities)
        with self._working(f"Predicting {path.name}"), caught_warnings() as caught:
            options = {
                "keep": self.keep.value,
                "intervals": self.interval.value or None if is_visible(self.interval) else None,
            }
            frame = model.predict(self._rows, probabilities=probabilities, **options)
            if not isinstance(frame, pd.DataFrame):
                frame = as_columns(frame if isinstance(frame, dict) else {model._network.outputs[0].name: frame})
            frame = self._as_typed(frame, path.expanduser().absolute(), known)
        self._made_by = self._weights()
        messages = dict.fromkeys([*self._reading_warnings, *caught])
        self.warnings.show("\n".join(f"Warning: {without_upload_folders(each)}" for each in messages))
        shown, order = frame, ""
        if isinstance(known, SeriesPreprocessing):  # whose newest rows reach into the future
            frame, order = _by_step_ahead(frame, known), ", the newest first"
            shown = _newest_first(frame, known)
        self.status.show(f"{counted(len(frame), 'prediction')} for {path.name}{order}:")
        shown = shown.drop(columns="mask") if isinstance(known, MaskPreprocessing) else shown
        self._shown = shown if frame.index.name in (None, *frame.columns) else shown.reset_index()
        self._turn()
        return frame

    def _as_typed(self, frame: pd.DataFrame, path: Path, known: Preprocessing | None) -> pd.DataFrame:
        """With kept columns as the file spells them, such as an id 01, and an upload without its temporary folder."""
        if is_upload(path) and frame.index.name == "file":
            frame = frame.rename(index=os.path.basename)
            return frame.assign(file=frame.index) if "file" in frame else frame
        if not (isinstance(known, TablePreprocessing) and self.keep.value):
            return frame
        if self._spelled is None:
            reading = known.reading.replace(footer=None, kinds=dict.fromkeys(self._rows.columns, "category"))
            try:
                self._spelled = read_table(path, **reading.options())
            except NetkilnError:  # the columns are found in another way than by their names
                self._spelled = pd.DataFrame()
        spelled = self._spelled
        names = [name for name in self.keep.value if name in spelled and frame[name].dtype.kind in "iuf"]
        return frame.assign(**{x: spelled[x].to_numpy() for x in names}) if len(spelled) == len(frame) else frame

    def _write(self, destination: Path) -> Written:
        if self._path is None:
            raise StateError("Open or upload the rows to predict first.")
        frame = self._predict(self._path)
        with self._working(f"Writing {destination.name}"):
            model, more = self.experiment.setup.model, ""
            if model and isinstance(model.preprocessing, MaskPreprocessing):
                frame = frame.assign(mask=_written_masks(frame["mask"], destination))
                more = f", and the masks to {destination.parent / Path(frame['mask'].iloc[0]).parent}"
            write_csv(frame, destination)
        return Written(f"Wrote {counted(len(frame), 'row')} to {destination}{more}.")


def _rounded(values: pd.Series) -> pd.Series:
    """For reading: shares to three decimals, and other numbers to about four digits. The file has them in full."""
    if values.dtype.kind != "f":
        return values
    is_share, known = str(values.name).startswith(("probability_", "share_")), values[np.isfinite(values)]
    form = ".3f" if is_share or known.empty else number_form(known.to_numpy())
    return values.map(lambda each: format(each, form), na_action="ignore")


def _by_step_ahead(frame: pd.DataFrame, series: SeriesPreprocessing) -> pd.DataFrame:
    """With a row for each step ahead, in place of columns such as sales+1 and sales+2, and with the times first."""
    if (horizon := series.horizon) < 2:
        return frame
    names = "|".join(map(re.escape, [series.clock.name, *series.table.target_names]))
    pattern, steps = (
        re.compile(rf"((?:predicted_)?(?:{names}))\+\d+((?:_(?:low|high)_[\d.]+)?)"),
        dict[str, list[str]](),
    )
    for match in filter(None, map(pattern.fullmatch, map(str, frame.columns))):
        steps.setdefault(match[1] + match[2], []).append(match[0])
    steps = {name: steps[name] for name in sorted(steps, key=series.clock.name.__ne__) if len(steps[name]) == horizon}
    long = frame.drop(columns=[x for each in steps.values() for x in each]).iloc[np.arange(len(frame)).repeat(horizon)]
    ahead = {"steps_ahead": np.tile(series.leads, len(frame))} | {
        x: frame[y].to_numpy().ravel() for x, y in steps.items()
    }
    return long.assign(**{f"predicted_{name}" if name in long else name: each for name, each in ahead.items()})


def _newest_first(frame: pd.DataFrame, series: SeriesPreprocessing) -> pd.DataFrame:
    """By the time at which each was made, whatever the order of the file."""
    name = "made_at" if series.horizon else series.clock.name
    if series.clock.name and name in frame:
        ticks = series.clock.ticks(frame[name])
    else:
        ticks = np.arange(len(frame)) // max(series.horizon, 1)
    return frame.iloc[np.argsort(-ticks, kind="stable")]


def _outdated(old_digest: str, digest: str) -> str:
    if old_digest.split()[:1] == digest.split()[:1]:
        return "The threshold has changed since this preview. Write uses the present one."
    return "The weights have changed since this preview. Write uses the present ones."


def _written_masks(masks: pd.Series, beside: Path) -> list[str]:
    """Their paths from the folder of `beside`. They go to a new folder, so that nothing is replaced."""
    names = (f"{beside.stem}-masks{f'-{number}' * (number > 1)}" for number in itertools.count(1))
    folder = next(name for name in names if not (beside.parent / name).exists())
    paths = [f"{folder}/{number}-{Path(str(name)).stem}.png" for number, name in enumerate(masks.index, 1)]
    try:
        (beside.parent / folder).mkdir()
        for path, mask in zip(paths, masks, strict=True):
            Image.fromarray(mask).save(beside.parent / path)
    except OSError as error:
        raise FileError(
            f"The masks cannot be written to {beside.parent / folder}: {error.strerror or error}."
        ) from None
    return paths


def _arrays_wanted(model: Model) -> list[str]:
    inputs = model._built.network.inputs if model._built else []
    return [f"Input {each.name}: {labelled(open_shape(each.shape))}" for each in inputs]
