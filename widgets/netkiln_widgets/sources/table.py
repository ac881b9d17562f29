"""A table as a source: how it is read, and each column's role."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

import netkiln as nk
from netkiln.data import Dataset
from netkiln.data.pictures.survey import IMAGE_FILES
from netkiln.data.reading.options import Reading
from netkiln.data.tables.dataset import OpenTable, TableDataset, could_be_target
from netkiln.data.tables.large import first_piece
from netkiln.data.tables.pieces import is_too_large
from netkiln.data.tables.roles import Column, kind_of
from netkiln.data.time_series.sequence_dataset import SequenceDataset
from netkiln.data.time_series.series_columns import guess_known, guess_long_table
from netkiln.data.time_series.series_dataset import SeriesDataset, prepare_series
from netkiln.data.time_series.series_preprocessing import with_time_column
from netkiln.errors import DataError, FileError, NetkilnError, OptionError, TooLargeError
from netkiln.formats.script import Call, Raw
from netkiln_widgets.sources import kinds
from netkiln_widgets.sources.folders import ImageSource
from netkiln_widgets.sources.kinds import AUTOENCODE, FORECAST, IMAGES, RECORDINGS, TEXT, Source, TextSource
from netkiln_widgets.sources.options import Forecasting, Labelling, Recording, chosen

ROLES: tuple[str, ...] = ("input", "target", "group", "left out")
SERIES_ROLES = ("input", "known", "static", "target", "id", "left out")
_TIME = re.compile(r"(?i)(year|yr|date|time|timestamp)$")
_NAMELESS = re.compile(r"column_\d+")


@dataclass(frozen=True, eq=False)
class TableSource(Source):
    origin: Path | pd.DataFrame
    reading: Reading = field(default_factory=Reading)
    targets: tuple[str, ...] = ()
    inputs: tuple[str, ...] | None = None  # None until the user chooses
    group: str | None = None
    forecasting: Forecasting | None = None
    recording: Recording | None = None
    sample: str | None = None  # the one whose frame it is
    variable: str = ""  # of the notebook, if it is a DataFrame there
    opened: OpenTable | None = None  # kept, so that only a reading option makes the file be read again
    failure: str = ""  # why it is not open

    def read(self) -> Self:
        """This table, read. The roles stay with their columns. A new target is the last column that can be one."""
        try:
            origin = self._with_times() if self.forecasting else self.origin
            opened = (first_piece if is_too_large(origin) else OpenTable.of)(origin, self.reading)
        except FileError:
            raise  # no option mends that
        except NetkilnError as error:
            return self.replace(opened=None, failure=str(error))
        names = list(opened.frame.columns)
        table = self.replace(opened=opened, failure="")
        if self.targets and {*self.targets, *(self.inputs or ()), *filter(None, [self.group])} <= set(names):
            return table
        own = names if isinstance(self.origin, Path) else names[: len(self.origin.columns)]
        last = next((name for name in reversed(own) if could_be_target(opened.frame[name])), own[-1])
        return table.replace(targets=(last,), inputs=None, group=None, task=None)

    def replace(self, **changes: Any) -> Self:
        table = super().replace(**changes)
        return table.read() if "reading" in changes else table

    def load(self) -> Dataset:
        if self.opened is None:
            raise DataError(self.failure)
        if not self.targets:
            raise OptionError("No column is the target. Choose one under Target.")
        if self.forecasting:
            return self._series(self.opened, self.forecasting)
        if self.inputs == ():
            raise OptionError("No column is an input. Give one that role.")
        roles: dict[str, Any] = {"inputs": self.inputs, "group": self.group, "task": self.task}
        roles["target"] = self.targets[0] if len(self.targets) == 1 else self.targets
        if self.recording:
            if self.recording.id is None:
                raise OptionError("Name the column that tells the recordings apart: Id, in Data details.")
            options = {**self.recording.options(), **self.splitting.arguments(), **self.reading.options()}
            data: Dataset = nk.data.sequences(self.origin, **roles, **options)
        elif isinstance(self.origin, Path) and not is_too_large(self.origin):
            data = self.opened.prepare(**roles, **self.splitting.arguments())
        else:  # how a DataFrame's text is read depends on the target, and of a large file only the top is open
            data = nk.data.table(self.origin, **roles, **self.splitting.arguments(), **self.reading.options())
        return dataclasses.replace(data, name=self.name)

    def call(self) -> Call:
        options: dict[str, Any] = {"target": self.targets[0] if len(self.targets) == 1 else self.targets}
        if self.forecasting:
            options |= {"inputs": self._series_inputs(self.forecasting), **chosen(self.forecasting)}
            options |= self.splitting.replace(split_seed=0).chosen()
        else:
            options |= self.recording.options() if self.recording else {}
            options |= {"inputs": self.inputs, "group": self.group, "task": self.task, **self.splitting.chosen()}
        options = {name: each for name, each in options.items() if each is not None} | chosen(self.reading)
        loader = "series" if self.forecasting else "sequences" if self.recording else "table"
        return Call(f"nk.data.{loader}", self._in_script(), **options)

    def needs(self) -> list[str]:
        if self.sample or isinstance(self.origin, Path):
            return kinds.uploaded(self.origin)
        return [kinds.from_notebook(self._in_script(), "a DataFrame")]

    def _in_script(self) -> Any:
        if isinstance(self.origin, Path):
            return kinds.in_script(self.origin)
        return Raw(f'nk.data.sample("{self.sample}").frame' if self.sample else self.variable or "frame")

    def _series_inputs(self, forecasting: Forecasting) -> list[str] | None:
        """The targets' own past is always an input, unless it is the answer."""
        return None if self.inputs is None else [*(self.targets if forecasting.horizon else ()), *self.inputs]

    def _series(self, opened: OpenTable, forecasting: Forecasting) -> Dataset:
        if is_too_large(self.origin):
            raise TooLargeError(
                f"{self.name} does not fit in memory, as a series must. Set Task to classes or numbers."
            )
        inputs, split = self._series_inputs(forecasting), self.splitting.arguments()["split"]
        options = forecasting.options() | {"source": self._with_times()}
        data = prepare_series(opened, target=self.targets, inputs=inputs, split=split, **options)
        return dataclasses.replace(data, name=self.name)

    def _with_times(self) -> Any:
        return with_time_column(self.origin, None)

    def as_likely_meant(self) -> Source:
        """A column of times in order beside one of numbers is a series. A random split would flatter it."""
        columns, time = self.columns(None), self._ordering_time()
        is_long = len(columns) == 3 and columns[2].kind == "number" and self._long_table()
        if not is_long and (len(columns) != 2 or (columns[0].name, columns[1].kind) != (time, "number")):
            return self
        series = self.with_task(FORECAST)
        if not is_long and columns[0].kind == "number":  # years, which the loader would take for an input
            series = series.replace(forecasting=Forecasting(time=time))
        try:
            series.load()
        except NetkilnError:  # such as too few rows for a window
            return self
        return series

    def doubts(self) -> list[str]:
        if self.forecasting or self.recording or self.group or self.autoencode:
            return []
        time, several = self._ordering_time(), ""
        if time is None and (found := self._long_table()):
            time, several = found[1], f" within each {found[0]!r}"
        if time is None or time in self.targets:
            return []
        return [
            f"The rows are in order of {time!r}{several}, and are split at random, so the test score may flatter the "
            "network. To predict later rows from earlier ones, set Task to forecast."
        ]

    def _long_table(self, *, in_order: bool = True) -> tuple[str, str] | None:
        return guess_long_table(self.opened.frame, self.targets, in_order) if self.opened else None

    def _with_guesses(self) -> Self:
        """Of a long table's id and of the inputs that are known in advance, unless those have been chosen."""
        if self.opened is None or (forecasting := self.forecasting) is None:
            return self
        if forecasting.id is None and (found := self._long_table(in_order=False)):
            forecasting = forecasting.replace(id=found[0], time=forecasting.time or found[1])
        if forecasting.known is None:
            known = guess_known(self.opened.frame, forecasting.time, forecasting.id, self.targets)
            free = [x for x in known if not forecasting.role_of(x) and (self.inputs is None or x in self.inputs)]
            forecasting = forecasting.replace(known=free or None)
        return self.replace(forecasting=forecasting)

    def _ordering_time(self) -> str | None:
        """A column of times that are in order, and nearly all distinct."""
        for each in self.columns(None):
            if self.opened and (each.kind in ("date", "period") or (each.kind == "number" and _TIME.match(each.name))):
                times = self.opened.frame[each.name].dropna()
                in_order = times.is_monotonic_increasing or times.is_monotonic_decreasing
                if in_order and times.nunique() >= max(0.8 * len(times), 3):
                    return each.name
        return None

    def hides_its_header(self) -> bool:
        """Whether the reading options, which may come from another file, put other names in place of its own."""
        if not isinstance(self.origin, Path) or (self.reading.names is None and self.reading.header is None):
            return False
        own = self.replace(reading=self.reading.replace(names=None, header=None, kinds=None, missing=None))
        names = own.target_choices()
        return names != self.target_choices() and not all(map(_NAMELESS.fullmatch, names))

    def tasks(self, data: Dataset | None) -> list[str]:
        plain_text = isinstance(self.origin, Path) and self.origin.suffix.lower() in (".txt", ".md", ".gz", "")
        images = [IMAGES] * (isinstance(self.origin, Path) and bool(self.image_names()))
        return ["classes", "numbers", FORECAST, RECORDINGS, *[TEXT] * plain_text, *images, AUTOENCODE]

    def image_names(self) -> list[str]:
        """The cells of its first row that name an image file."""
        cells = self.opened.frame.head(1).to_numpy().ravel() if self.opened else ()
        return [Path(x).name for x in cells if isinstance(x, str) and Path(x).suffix.lower() in IMAGE_FILES.suffixes]

    def with_task(self, task: str) -> Source:
        if task == TEXT and isinstance(self.origin, Path):
            return TextSource(self.name, self.origin)
        if task == IMAGES and isinstance(self.origin, Path):
            return ImageSource(self.name, self.origin, labelling=Labelling(target=next(iter(self.targets), None)))
        table = self.replace(forecasting=None, recording=None, task=None, autoencode=task == AUTOENCODE)
        if task == FORECAST:
            table = table.replace(forecasting=Forecasting(), group=None)
        elif task == RECORDINGS:
            table = table.replace(recording=Recording(id=self._likely_id()), inputs=None)
        elif task != AUTOENCODE:
            table = table.replace(task=task)
        # Only a series has a DataFrame's index of times among its columns.
        table = table if isinstance(self.origin, Path) or not (self.forecasting or table.forecasting) else table.read()
        return table._with_guesses()

    def target_choices(self, data: Dataset | None = None) -> list[str]:
        return list(self.opened.frame.columns) if self.opened else []

    def with_target(self, name: str) -> Self:
        inputs = None if self.inputs is None else self._in_order({*self.inputs, *self.targets} - {name})
        group = None if self.group == name else self.group
        table = self.replace(targets=(name,), inputs=inputs, group=group, task=None)
        if self.forecasting:
            return table.replace(forecasting=self.forecasting.with_role(name, "target"))._with_guesses()
        return self._with_id(table)

    def _with_id(self, retargeted: Self) -> Self:
        """The guess of the recordings' id depends on the target, so it is made again unless the user has chosen one."""
        if self.recording is None or self.recording.id not in (None, self._likely_id()):
            return retargeted
        guess = retargeted._likely_id() or self.recording.id
        return retargeted.replace(recording=self.recording.replace(id=guess))

    def with_role(self, name: str, role: str, columns: list[Column]) -> Self:
        """`columns` are as they stand. Targets of numbers add up; one of classes stands alone."""
        if role == "group" and self.forecasting:
            raise OptionError("A series is split by time, so no column can be its group.")
        if self.forecasting and (role in ("id", "known", "static") or self.forecasting.role_of(name)):
            table = self.replace(forecasting=self.forecasting.with_role(name, role))
            if role not in ("id", "known", "static"):
                return table.with_role(name, role, columns)
            others = None if self.inputs is None else self._in_order({*self.inputs} - {name})
            return table.replace(targets=self._in_order({*self.targets} - {name}), inputs=others)
        kinds = {each.name: each.kind for each in columns}
        if role == "target" and any(kinds[each] != "number" for each in (name, *self.targets)):
            return self.with_target(name)
        targets = self._in_order(_with({*self.targets}, name, role == "target"))
        inputs = self.inputs
        if role in ("input", "left out") or inputs is not None:
            now = {each.name for each in columns if each.role == "input"}
            inputs = self._in_order(_with(now, name, role == "input"))
        group = name if role == "group" else None if self.group == name else self.group
        table = self.replace(
            targets=targets, inputs=inputs, group=group, task=self.task if targets == self.targets else None
        )
        # Once the inputs are listed, a text among them is read as one only if its kind says so.
        texts = {each: "text" for each in inputs or () if kinds.get(each) == "text"}
        return table.replace(reading=self.reading.with_kinds(texts)) if texts else table

    def with_kind(self, name: str, kind: str) -> Self:
        table = self.replace(
            reading=self.reading.with_kinds({name: kind}), task=None if name in self.targets else self.task
        )
        if table.opened is None:  # which would hide the column, and with it the way back
            raise DataError(table.failure)
        return table

    def with_missing(self, marks: list[float]) -> Self:
        """With more marks for a gap in every column."""
        missing: Any = [*self.reading.marks(""), *marks]
        if isinstance(self.reading.missing, dict):
            missing = {name: [*self.reading.marks(name), *marks] for name in self.target_choices()}
        return self.replace(reading=self.reading.replace(missing=missing))

    def columns(self, data: Dataset | None) -> list[Column]:
        """What became of each column; or while the table makes no dataset, what was asked for it."""
        if isinstance(data, TableDataset | SeriesDataset | SequenceDataset):
            return data.columns
        columns = []
        for name, values in self.opened.frame.items() if self.opened else ():
            kind = kind_of(str(name), values, self.reading.kinds or {})
            used = name != self.group and (self.inputs is None or name in self.inputs)
            role: Any = "target" if name in self.targets else "input" if used else "left out"
            columns.append(Column(str(name), role, kind, int(values.isna().sum())))
        return columns

    def _likely_id(self) -> str | None:
        """The column with the most values that each have several rows, all with the same target."""
        frame = self.opened.frame.head(100_000) if self.opened else pd.DataFrame()
        counts = {str(name): frame[name].nunique() for name in frame.columns if name not in self.targets}
        for name in sorted(counts, key=lambda name: -counts[name]):
            if 1 < counts[name] <= len(frame) / 2:
                answers = frame.groupby(name, observed=True)[list(self.targets)].nunique()
                if (answers <= 1).all(axis=None):
                    return name
        return None

    def _in_order(self, names: set[str]) -> tuple[str, ...]:
        """A series may also have a time that was put together from several columns."""
        listed = [name for name in self.target_choices() if name in names]
        return (*listed, *(sorted(names - {*listed}) if self.forecasting else ()))


def _with(names: set[str], name: str, included: bool) -> set[str]:
    return names | {name} if included else names - {name}
