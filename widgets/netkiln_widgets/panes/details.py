"""The data in detail: its first rows and their roles, the report, pictures, and the options that it was read with."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netkiln.data import Dataset
from netkiln.data.audio.preprocessing import SoundPreprocessing
from netkiln.data.pictures.augmentation import Augmentation
from netkiln.data.pictures.dataset import ImageDataset
from netkiln.data.reading.gaps import STAND_IN_DOUBT
from netkiln.data.reading.options import Reading
from netkiln.data.tables.dataset import TableDataset
from netkiln.data.tables.roles import Column
from netkiln.data.texts.dataset import TextDataset
from netkiln.data.time_series.sequence_dataset import SequenceDataset
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.errors import OptionError
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import Words, button, column, counted, row, set_class, set_visible, styled
from netkiln_widgets.controls.forms import Form, edited
from netkiln_widgets.controls.table_preview import ROWS, TablePreview
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.first_lines import FirstLinesPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.plots import pictures
from netkiln_widgets.sources.advice import on_screen
from netkiln_widgets.sources.kinds import ReadySource, SampleSource, Source
from netkiln_widgets.sources.named import NamedArrays, as_columns
from netkiln_widgets.sources.options import (
    ArrayOptions,
    Forecasting,
    Labelling,
    Recording,
    Sizing,
    SoundOptions,
    Splitting,
    TextOptions,
)
from netkiln_widgets.sources.table import ROLES, SERIES_ROLES, TableSource
from netkiln_widgets.state.experiment import Experiment, Setup

# By the field of a source that holds the options.
SECTIONS = {
    "forecasting": ("Forecast", Forecasting),
    "recording": ("Recordings", Recording),
    "text": ("Text", TextOptions),
    "reading": ("Reading", Reading),
    "options": ("Arrays", ArrayOptions),
    "sizing": ("Images", Sizing),
    "labelling": ("Targets", Labelling),
    "sound": ("Sounds", SoundOptions),
    "augmentation": ("Variations in training", Augmentation),
    "splitting": ("Split", Splitting),
}
MADE_IN_CODE = "This dataset was made in code, so its roles and options are set there."
_ABOUT_ROLES = (
    "Set a column's role to 'known' if its future is known in advance, as holidays are. Set it to 'static' if it never "
    "changes within a series."
)
_UNSEEN_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "blank": " ", "blanks": " "}
_MOST_VALUES = 1000  # of an array's row, in the preview


class DetailsPane(Pane):
    def __init__(self, experiment: Experiment, bar: DataPane) -> None:
        super().__init__(experiment)
        self._bar = bar
        self._drawn: tuple[Source | None, Dataset | None] = (None, None)
        self.forms: dict[str, Form] = {}
        self._sections: dict[str, lazy_widgets.Box] = {}
        for name, (title, cls) in SECTIONS.items():
            edit = self.handler(self._edit_option, name)
            form = self.forms[name] = Form(cls, edit, omit=("known", "static"), blank="auto")
            advice = [Words(_ABOUT_ROLES, "quiet")] if cls is Forecasting else []
            self._sections[name] = column([Words(title, "heading"), form.basic, form.advanced, *advice])
        self.fixed = Words("", "quiet")
        self.first_lines = FirstLinesPane(experiment, bar)
        self.grid = TablePreview(self.handler(self._edit_column))
        self.doubts, self.notes = Words("", "notice"), Words("", "quiet")
        self.thumbnails = styled(lazy_widgets.HTML(), "thumbnails")
        self.split, self.scatter = styled(lazy_widgets.HTML(), "picture"), styled(lazy_widgets.HTML(), "picture")
        self.mend = button("", "Add this number to Missing", self.handler(self._take_as_missing))
        self._stand_ins: list[float] = []
        self._report = column([Words("Report", "heading"), self.mend, self.doubts, self.notes], "report")
        below = row([self._report, self.split, self.scatter], "findings")
        options = column([*self._sections.values(), self.fixed], "options")
        self.widget = row(
            [options, column([self.first_lines.widget, self.grid.widget, self.thumbnails, below], "contents")], "body"
        )

    def refresh(self) -> None:
        setup = self.experiment.setup
        source, data = setup.source, setup.loaded.plain
        options = source.forms() if source else {}
        if isinstance(source, SampleSource) and isinstance(data, SeriesDataset):
            options["forecasting"] = Forecasting.of(data.preprocessing)
        self.forms["splitting"].hide(*["split_seed"] * ("forecasting" in options or "text" in options))
        for name, form in self.forms.items():
            set_visible(self._sections[name], name in options)
            if name in options:
                form.show(options[name])
        self.first_lines.refresh()
        self.fixed.show(MADE_IN_CODE if isinstance(source, ReadySource) else "")
        if self._drawn[0] is not source or self._drawn[1] is not data:
            self._drawn = (source, data)
            self._show_report(setup)
            self._show_rows(setup)
            self.thumbnails.value = pictures.thumbnails(data) if data and _has_pictures(data) else ""
            if isinstance(data, SeriesDataset):
                self.split.value, self.scatter.value = pictures.series_picture(data), ""
            else:
                self.split.value = pictures.split_picture(data) if data else ""
                self.scatter.value = pictures.scatter(data) if data else ""
            set_class(self.split, "wide", isinstance(data, SeriesDataset))
            for picture in (self.thumbnails, self.split, self.scatter):
                set_visible(picture, picture.value)

    def _show_report(self, setup: Setup) -> None:
        lines, doubts = (setup.rows.report, setup.rows.doubts) if setup.rows else ([], [])
        if setup.data is None and isinstance(setup.source, TableSource) and setup.source.opened:
            lines, doubts = setup.source.opened.report.lines, setup.source.opened.report.doubts
        reword = str if isinstance(setup.source, ReadySource) else on_screen
        self.doubts.show("\n".join(f"Warning: {reword(line)}" for line in doubts))
        notes = [f"• {reword(line)}" for line in lines if line not in doubts]
        self.notes.show("\n".join(notes) if lines else "Nothing was guessed, skipped or filled.")
        set_visible(self._report, setup.data or lines)
        marks = [
            found[1] for found in map(STAND_IN_DOUBT.match, doubts) if found and isinstance(setup.source, TableSource)
        ]
        self._stand_ins = [int(each) if each.lstrip("-").isdigit() else float(each) for each in marks]
        self.mend.description = f"Take {' and '.join(marks)} as missing"
        set_visible(self.mend, marks)

    def _show_rows(self, setup: Setup) -> None:
        source, data = setup.source, setup.loaded.plain
        if isinstance(setup.rows, NamedArrays):
            self.grid.show(_named_rows(setup.rows))
            return
        if isinstance(data, TableDataset | SeriesDataset | SequenceDataset):
            frame, columns = data.frame, data.columns
        elif isinstance(source, TableSource) and source.opened:
            frame, columns = source.opened.frame, source.columns(None)
        else:
            self.grid.show(_array_rows(data) if data and not _has_pictures(data) else pd.DataFrame())
            return
        group = source.group if isinstance(source, TableSource) else None
        headings = {each.name: _heading(each, group) for each in columns}
        forecasting = source.forecasting if isinstance(source, TableSource) else None
        forecasting = Forecasting.of(data.preprocessing) if isinstance(data, SeriesDataset) else forecasting
        for name, heading in headings.items():
            heading["role"] = (forecasting.role_of(name) if forecasting else "") or heading["role"]
        roles = SERIES_ROLES if forecasting else ROLES
        self.grid.show(frame, headings, editable=not isinstance(source, ReadySource), roles=roles)

    def _edit_column(self, name: str, what: str, value: str) -> None:
        data = self.experiment.setup.loaded.plain
        if what == "kind":
            self._bar.edit(lambda table: table.with_kind(name, value), columns=True)
        else:
            self._bar.edit(lambda table: table.with_role(name, value, table.columns(data)), columns=True)

    def _take_as_missing(self) -> None:
        self._bar.edit(lambda table: table.with_missing(self._stand_ins))

    def _edit_option(self, section: str, name: str, value: Any) -> None:
        self._bar.edit(partial(_with_option, section, name, value), columns=section == "forecasting")


def _has_pictures(data: Dataset) -> bool:
    """A sound's spectrogram is one."""
    return isinstance(data, ImageDataset) or isinstance(data.preprocessing, SoundPreprocessing)


def _with_option(section: str, name: str, value: Any, source: Source) -> Source:
    if isinstance(value, str) and name == "separator":
        value = _UNSEEN_SEPARATORS.get(value.lower(), value)
    elif isinstance(value, str) and name in ("names", "missing"):
        value = [each.strip() for each in value.split(",")]
    options, refusal = edited(source.forms()[section], name, value)
    if refusal:
        raise OptionError(refusal)
    return source.replace(**{section: options})


def _heading(each: Column, group: str | None) -> dict[str, str]:
    gaps = counted(each.gaps, "gap") if each.gaps else "no gaps"
    note = f"{gaps}; {each.reason}" if each.reason else gaps
    return {"role": "group" if each.name == group else each.role, "kind": each.kind, "note": note}


def _named_rows(rows: NamedArrays) -> pd.DataFrame:
    """The first training rows: the targets, and then the inputs."""
    first = rows.train.taken(slice(ROWS))
    return pd.concat([as_columns(each, _MOST_VALUES) for each in (first.y, first.x) if each], axis=1)


def _array_rows(data: Dataset) -> pd.DataFrame:
    """The first training rows, each flattened, after their targets."""
    known, y = data.preprocessing, data.train.y[:ROWS]
    targets = np.array(known.classes, object)[y] if data.task == "classes" else known.decode_numbers(y)
    if isinstance(data, TextDataset):
        windows = ["".join(known.classes[each] for each in ids) for ids in data.train.x[:ROWS]]
        return pd.DataFrame({"text": windows, "next": [*map("".join, targets)]})
    x = np.reshape(data.train.raw[:ROWS], (len(y), math.prod(np.shape(data.train.raw)[1:])))[:, :_MOST_VALUES]
    return pd.concat([pd.DataFrame(targets, columns=known.target_names), pd.DataFrame(x).add_prefix("x")], axis=1)
