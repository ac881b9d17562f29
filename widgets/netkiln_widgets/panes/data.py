"""Choosing a sample or a file, and what to predict."""

import itertools
import os
from pathlib import Path

import ipywidgets as ipw

from netkiln.data import SAMPLES
from netkiln.errors import OptionError
from netkiln_widgets.elements import Words, button, column, counted, on_change, row, set_choices, styled
from netkiln_widgets.experiment import Experiment, Setup
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.upload import Upload

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".xlsx", ".parquet")
MOST_SUGGESTIONS = 50


class DataPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        samples = "\n".join(f"{name}: {SAMPLES[name].description}" for name in SAMPLES)
        self.source = ipw.Dropdown(description="Data", tooltip=f"The data in use, and the samples.\n{samples}")
        self.path = ipw.Combobox(
            description="File",
            placeholder="path of a table",
            tooltip="A table's path, from the notebook's folder. Enter opens it.",
            options=suggest_paths(""),
        )
        self.target = ipw.Dropdown(description="Target", tooltip="The column to predict")
        self.task = ipw.Dropdown(description="Task", tooltip="Whether the target's values are classes or numbers")
        self.upload = Upload(experiment.open_table, experiment.attempt)
        self.open = button("Open", "Read the table at this path", self.handler(self._open))
        self.report = Words("", "report")
        self.problem = Words("", "error")

        on_change(self.source, self.handler(experiment.use_sample))
        on_change(self.path, self.handler(self._suggest))
        # A text box tells of Enter in a message of its own; `on_submit`, which reads that, is deprecated.
        self.path.on_msg(lambda *_: experiment.attempt(self._open))
        on_change(self.target, self.handler(experiment.choose_target))
        on_change(self.task, self.handler(experiment.choose_task))

        for field in (self.source, self.path, self.target, self.task):
            styled(field, "field", "inline")
        fields = [self.source, styled(self.path, "path"), self.open, self.upload, self.target, self.task]
        self.widget = column([row(fields, "form"), self.report, self.problem], "data")

    def refresh(self) -> None:
        setup = self.experiment.setup
        data, table = setup.data, setup.table
        own = [] if setup.sample else [(_name(setup), None)]
        set_choices(self.source, [*own, *((f"{name} (sample)", name) for name in SAMPLES)], setup.sample)
        if table:
            set_choices(self.target, [(name, name) for name in table.columns], table.target)
        else:
            set_choices(self.target, [(", ".join(data.preprocessing.target_names) if data else "", None)], None)
        task = data.task if data else table.task if table else None
        set_choices(self.task, [("", None)] * (task is None) + [("classes", "classes"), ("numbers", "numbers")], task)
        self.target.disabled = self.task.disabled = table is None
        self.report.show(_report(setup))
        self.problem.show(setup.data_problem)

    def _suggest(self, typed: str) -> None:
        self.path.options = suggest_paths(typed)

    def _open(self) -> None:
        if not self.path.value.strip():
            raise OptionError("Type the path of a table in the File box, or upload one.")
        self.experiment.open_table(self.path.value.strip())


def suggest_paths(typed: str) -> list[str]:
    """The tables and folders whose paths begin with `typed`."""
    folder, start = os.path.split(typed)
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            names = (
                entry.name + os.sep * entry.is_dir()
                for entry in entries
                if entry.name.startswith(start)
                and not entry.name.startswith(".")
                and (entry.is_dir() or entry.name.lower().endswith(TABLE_SUFFIXES))
            )
            return sorted(os.path.join(folder, name) for name in itertools.islice(names, MOST_SUGGESTIONS))
    except (OSError, ValueError):  # half typed
        return []


def _name(setup: Setup) -> str:
    if setup.table:
        return setup.table.source.name if isinstance(setup.table.source, Path) else "DataFrame"
    return setup.data.name if setup.data else "none yet"


def _report(setup: Setup) -> str:
    if (data := setup.data) is None:
        return ""
    about = [f"{SAMPLES[setup.sample].description}."] if setup.sample else []
    held_out = f"{len(data.validation):,} to validate, {len(data.test):,} to test."
    return " ".join([*about, f"{counted(len(data.train), 'row')} to train on,", held_out, *data.report])
