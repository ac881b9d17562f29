"""The bar at the top: choosing the data, and what to predict."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from netkiln.captured_warnings import caught_warnings
from netkiln.data import SAMPLES, Dataset
from netkiln.data.texts.dataset import TextDataset
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.errors import NetkilnError, StateError
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import Words, counted, on_change, row, set_choices, set_visible, styled
from netkiln_widgets.controls.path_box import PathBox, typed_path
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.advice import on_screen
from netkiln_widgets.sources.kinds import (
    AUTOENCODE,
    FORECAST,
    RECORDINGS,
    TEXT,
    ArraySource,
    SampleSource,
    Source,
    TextSource,
)
from netkiln_widgets.sources.named import NamedSource
from netkiln_widgets.sources.opening import as_table, as_targets_of, is_model_file, usable_variables
from netkiln_widgets.sources.table import TableSource
from netkiln_widgets.state.experiment import Experiment, Setup
from netkiln_widgets.storage import model_files, setup_file

_TASKS = """What the network is to learn
classes, numbers: the target of each row
forecast: the rows are a series, or several with an id, and the target's next values are wanted
recordings: the rows that share an id are one recording, with one target
text: the next character
images: a column names image files, from which the target is learned
autoencode: each row is its own target"""


class DataPane(Pane):
    def __init__(self, experiment: Experiment, namespace: Mapping[str, Any]) -> None:
        super().__init__(experiment)
        self._namespace = namespace
        self._summed_up: tuple[tuple[object, ...], str] = (), ""
        self._data_name = ""
        samples = "\n".join(f"{name}: {SAMPLES[name].description}" for name in SAMPLES)
        tooltip = f"The data in use, the samples, and the notebook's DataFrames, arrays and datasets.\n{samples}"
        self.source = lazy_widgets.Dropdown(description="Data", tooltip=tooltip)
        box = PathBox("File", self._open, experiment.attempt, "drop one here")
        self.path, self.open, self.upload = box.path, box.open, box.upload
        self.target = lazy_widgets.Dropdown(
            description="Target", tooltip="What to predict. For several, set the columns' roles."
        )
        self.task = lazy_widgets.Dropdown(description="Task", tooltip=_TASKS)
        self.summary = Words("", "quiet", "summary")
        self.problem = Words("", "error")
        on_change(self.source, self.handler(self._choose))
        on_change(self.target, self.handler(self._choose_target))
        on_change(self.task, self.handler(self._choose_task))
        styled(self.source, "chosen-data")
        for field in (self.source, self.target, self.task):
            styled(field, "field", "inline")
        self.widget = row([self.source, *box.widgets, self.target, self.task], "form")

    def refresh(self) -> None:
        setup = self.experiment.setup
        data, source = setup.loaded.plain, setup.source
        if self._data_name != (name := source.name if source else ""):
            self._data_name = name
            if typed_path(self.path.value).name != name:  # the box would go on naming the earlier file
                self.path.value = ""
        own = [] if setup.loaded.sample else [(source.name if source else "none yet", None)]
        variables = [(f"{name} (notebook)", ("variable", name)) for name in usable_variables(self._namespace)]
        set_choices(
            self.source, [*((f"{name} (sample)", name) for name in SAMPLES), *variables, *own], setup.loaded.sample
        )

        targets = source.targets if isinstance(source, TableSource) else data.preprocessing.target_names if data else []
        if isinstance(data, SeriesDataset):
            targets = data.preprocessing.table.target_names
        target = source.target if isinstance(source, ArraySource) and source.target else ", ".join(targets)
        choices = source.target_choices(data) if source else []
        unlisted = [] if target in choices else [(target, None)]
        set_choices(self.target, [*((name, name) for name in choices), *unlisted], None if unlisted else target)
        task, tasks = _task(setup), source.tasks(data) if source else []
        set_choices(self.task, [(name or "", name) for name in [*tasks] + [task] * (task not in tasks)], task)
        self.target.disabled, self.task.disabled = not choices, not tasks
        if self._summed_up[0] != (facts := (setup.loaded, setup.design, setup.model and setup.model.preprocessing)):
            self._summed_up = facts, _summary(setup)
        self.summary.show(self._summed_up[1])
        self.summary.tooltip = self._summed_up[1]  # which may not fit
        for field in (self.target, self.task):  # a graph's outputs say what both are
            set_visible(field, not isinstance(source, NamedSource))
        self.problem.show(on_screen(setup.loaded.problem))

    @contextlib.contextmanager
    def working(self, words: str) -> Iterator[None]:
        """Says what holds the screen up. The words reach the browser while the kernel is still at work."""
        self.summary.show(f"{words}…")
        self.summary.add_class("nk-working")
        try:
            yield
        finally:
            self.summary.remove_class("nk-working")

    def edit(self, change: Callable[[Any], Source], *, columns: bool = False) -> None:
        """Uses the source that `change` makes of the present one. To change its `columns`, a sample becomes a table."""
        setup = self.experiment.setup
        if setup.source is None:
            raise StateError("Choose data first.")
        with self.working(f"Preparing {setup.source.name}"):
            self.experiment.use_source(change(as_table(setup.source, setup.loaded.plain) if columns else setup.source))

    def _choose(self, choice: str | tuple[str, str]) -> None:
        if isinstance(choice, str):
            self.experiment.open_source(SampleSource(choice))
            return
        name, variables = choice[1], usable_variables(self._namespace)
        if name not in variables:
            raise StateError(f"The notebook no longer has data named {name}.")
        with self.working(f"Reading {name}"):
            self.experiment.open(variables[name], name, variables)

    def _open(self, path: Path) -> None:
        with self.working(f"Reading {path.name or path}"):
            if path.name.lower().endswith(setup_file.SUFFIX):
                setup_file.open_file(self.experiment, path)
            elif is_model_file(path):
                model_files.open_model(self.experiment, path)
            elif paired := as_targets_of(self.experiment.setup.source, path):
                self.experiment.use_source(paired)
            else:
                self.experiment.open(path)

    def _choose_target(self, name: str) -> None:
        self.edit(lambda source: source.with_target(name), columns=True)

    def _choose_task(self, task: str) -> None:
        self.edit(lambda source: source.with_task(task), columns=True)


def _task(setup: Setup) -> str | None:
    data, source = setup.data, setup.source
    if source and source.autoencode:
        return AUTOENCODE
    if isinstance(data, SeriesDataset) or (isinstance(source, TableSource) and source.forecasting):
        return FORECAST
    if isinstance(source, TableSource) and source.recording:
        return RECORDINGS
    return (
        TEXT
        if isinstance(source, TextSource) or isinstance(data, TextDataset)
        else data.task
        if data
        else source.task
        if source
        else None
    )


def _summary(setup: Setup) -> str:
    if (data := setup.rows) is None:
        return ""
    if isinstance(data, SeriesDataset):
        data = _as_taken(data, setup)
    about = f" {SAMPLES[setup.loaded.sample].description}." if setup.loaded.sample else ""
    held_out = f"{len(data.validation):,} to validate, {len(data.test):,} to test."
    rows = counted(len(data.train), "row")
    if isinstance(data, SeriesDataset):
        rows = f"{counted(len(data.train), 'window')} of {counted(data.preprocessing.window, 'step')}"
        rows += f" from {len(data.ids):,} series" * bool(data.preprocessing.id)
    return f"{rows} to train on, {held_out}{about}"


def _as_taken(series: SeriesDataset, setup: Setup) -> Dataset:
    """Auto, an opened model and some layers read other windows than the data's own."""
    with contextlib.suppress(NetkilnError), caught_warnings():  # the network's view tells of those
        if setup.model and (known := setup.model.preprocessing):
            return series.encoded_with(known)
        return setup.design.suited_to(series)[1] or series
    return series
