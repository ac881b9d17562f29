"""The Sweep tab: what to vary, and the trials as they end."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import netkiln as nk
from netkiln.errors import NetkilnError, OptionError
from netkiln.experiments.plan import TRIES
from netkiln.options import Declared, option
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import (
    Words,
    button,
    close_tree,
    column,
    counted,
    on_change,
    row,
    set_choices,
    set_visible,
    styled,
)
from netkiln_widgets.controls.forms import Form
from netkiln_widgets.controls.sortable_table import SortableTable, TableCell, in_words, score_label
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.runs.varying import Variable, variables
from netkiln_widgets.state.experiment import Experiment, explain
from netkiln_widgets.state.sweep_values import HOW, parsed
from netkiln_widgets.storage.sweeps import SweepRequest, Sweeps

ABOUT = "Each trial trains the builder's network from new weights, with the builder's settings except these:"


class SweepSize(Declared):
    seeds: int = option(default=3, help="How often each setting is trained, from other first weights", minimum=1)
    tries: int = option(default=TRIES, help="How many settings the search tries", minimum=1)


class _Row:
    """One option, and the values that it takes."""

    def __init__(self, pane: "SweepPane", path: str, text: str) -> None:
        self.path = path
        self.option = styled(lazy_widgets.Dropdown(description="Vary", tooltip="The option to vary"), "field")
        self.values = styled(
            lazy_widgets.Text(text, description="Values", tooltip=HOW, continuous_update=False), "field"
        )
        self.remove = button("", "Do not vary this", pane.handler(pane._remove, self), "icon", icon="times")
        on_change(self.option, pane.handler(pane._switch, self))
        on_change(self.values, pane.handler(lambda _: None))
        self.widget = row([self.option, self.values, self.remove], "varied")


class SweepPane(Pane):
    """`to_builder` opens the Network tab."""

    def __init__(self, experiment: Experiment, sweeps: Sweeps, to_builder: Callable[[], None]) -> None:
        super().__init__(experiment)
        self._sweeps, self._to_builder = sweeps, to_builder
        self.rows: list[_Row] = []
        self._size, self._shown = SweepSize(), tuple[Any, ...]()
        self._request: SweepRequest | None = None  # the latest that the rows have shown
        self._varied = column([], "variables")
        self.add = button("Vary another", "Try each of its values with each of the others'", self.handler(self._add))
        self.add.icon = "plus"
        self.form = Form(SweepSize, self.handler(self._resize))
        self.start = button("Start sweep", "Trials that are kept already are not run again", self.handler(self._start))
        self.start.icon, self.start.button_style = "play", "primary"
        self.stop = button("Stop", "Stop the sweep, and keep its ended trials", self.handler(sweeps.stop), icon="stop")
        self.plan, self.mistake = Words(), Words("", "error")
        controls = row([self.form.basic, self.start, self.stop], "form")
        options = [
            Words(ABOUT, "quiet"),
            self._varied,
            self.add,
            Words(HOW, "quiet"),
            controls,
            self.plan,
            self.mistake,
        ]

        self.status, self.error = Words(), Words("", "error")
        self.best = button("Put best in builder", "The best seed of the best setting", self.handler(self._take_best))
        self.go_on = button("Go on", "Run the rest of this sweep's trials", self.handler(sweeps.go_on), icon="play")
        self.bar = styled(lazy_widgets.FloatProgress(max=1), "progress")
        self.summary, self.trials = SortableTable(label="Settings"), SortableTable(label="Trials")
        self._heading = Words("", "heading")
        tables = [self._heading, self.summary, Words("Trials", "heading"), self.trials]
        self._tables = column(tables, "outcome")
        outcome = column(
            [row([self.status, self.go_on, self.best], "spread"), self.bar, self.error, self._tables], "outcome"
        )
        self.widget = row([column(options, "sweeping"), outcome], "body")
        self._add()

    def refresh(self) -> None:
        sweep, running, offered = self._sweeps.sweep, self._sweeps.running, self._offered()
        if (request := self._sweeps.request) and request is not self._request:  # one that was restored
            self._take(request)
        for each in [each for each in self.rows if each.path not in offered]:  # its layer has been removed
            self._remove(each)
        for each in self.rows:
            taken = {other.path for other in self.rows if other is not each}
            set_choices(each.option, [(x.label, path) for path, x in offered.items() if path not in taken], each.path)
            each.option.disabled = each.values.disabled = each.remove.disabled = running
        self._varied.children = [each.widget for each in self.rows]
        self.form.show(self._size, disabled=running)
        self._show_plan(offered)
        self.add.disabled = self.start.disabled = running
        self.stop.disabled = not running
        if self._shown != (now := (sweep, sweep and sweep.state, sweep and sweep.progress)):
            self._shown = now
            self._show_outcome()

    @property
    def _labels(self) -> Mapping[str, str]:
        return self._sweeps.request.labels if self._sweeps.request else {}

    def _take(self, request: SweepRequest) -> None:
        self._request, self._size = request, SweepSize(request.seeds, request.tries or self._size.tries)
        if {each.path: each.values.value for each in self.rows} != request.values:
            for each in self.rows:
                self._remove(each)
            self.rows = [_Row(self, path, typed) for path, typed in request.values.items()]

    def _offered(self) -> dict[str, Variable]:
        return variables(self.experiment)

    def _space(self, offered: dict[str, Variable]) -> dict[str, Any]:
        space = {}
        for each in self.rows:
            try:
                space[each.path] = parsed(each.values.value)
            except NetkilnError as error:
                raise OptionError(f"{offered[each.path].label}: {error}") from None
        return space

    def _show_plan(self, offered: dict[str, Variable]) -> None:
        try:
            space = self._space(offered)
        except OptionError as error:
            self.mistake.show(str(error))
            self.plan.show("")
            return
        searching = _has_range(space)
        self.form.hide(*["tries"] * (not searching))
        settings, seeds = self._size.tries if searching else math.prod(map(len, space.values())), self._size.seeds
        epochs = "" if "epochs" in space else f" of {counted(self.experiment.run_options.epochs, 'epoch')}"
        pruning = " Those that fall behind end early." * searching
        words = f"{counted(settings, 'setting')} × {counted(seeds, 'seed')}: {counted(settings * seeds, 'trial')}"
        self.plan.show(f"{words}{epochs}.{pruning}")
        self.mistake.show("")

    def _show_outcome(self) -> None:
        sweep = self._sweeps.sweep
        for part in (self.best, self.bar, self._tables):
            set_visible(part, sweep)
        set_visible(self.go_on, sweep and sweep.state == "stopped")
        if sweep is None:
            self.status.show("Trials appear here as they end. Each is kept under Runs.")
            return
        (done, count), summary, table = sweep.progress, sweep.summary, sweep.table
        self.status.show(f"{sweep.name}, {sweep.state}: {done:,} of {counted(count, 'trial')}.")
        self.bar.value, self.best.disabled = done / count, not summary["finished"].any()
        failures = table["message"][table["status"].isin(["failed", "diverged"])]
        failed = f"{counted(len(failures), 'trial')} failed or diverged. {failures.iloc[0]}" if len(failures) else ""
        self.error.show(explain(sweep.error) if sweep.error else failed)

        score, labels = score_label(sweep.monitor, sweep._scope()), list(self._labels.values())
        self._heading.show(f"Settings, best first, by their mean {score[0].lower()}{score[1:]}")
        counts = ["Finished", "Pruned", "Failures"]
        self.summary.show(
            [*labels, "Mean", "Spread", *counts],
            ([*self._values(x), x["mean"], x["std"], *(x[name.lower()] for name in counts)] for x in _records(summary)),
        )
        epochs = "epochs_run" if "epochs" in self._labels else "epochs"
        self.trials.show(
            [*labels, "Seed", score, "Epochs run", "Status", "Run"],
            (
                [
                    *self._values(x),
                    x["seed"],
                    x[sweep.monitor],
                    x[epochs],
                    TableCell(x["status"], x["status"], x["message"]),
                    x["run"],
                ]
                for x in reversed(_records(table))
            ),
        )

    def _values(self, record: dict[str, Any]) -> list[Any]:
        return [in_words(None) if record[path] is None else record[path] for path in self._labels]

    def _add(self) -> None:
        offered, taken = self._offered(), {each.path for each in self.rows}
        sizes = [path for path in offered if path.endswith((".units", ".filters"))][:-1]  # the last is the output's
        if path := next((each for each in ("learning_rate", *sizes, *offered) if each in offered.keys() - taken), None):
            self.rows.append(_Row(self, path, offered[path].suggested))

    def _remove(self, gone: _Row) -> None:
        self.rows = [each for each in self.rows if each is not gone]
        self._varied.children = [each.widget for each in self.rows]
        close_tree(gone.widget)

    def _switch(self, changed: _Row, path: str) -> None:
        changed.path = path
        changed.values.value = self._offered()[path].suggested

    def _resize(self, name: str, value: Any) -> None:
        self._size = self._size.replace(**{name: value})

    def _start(self) -> None:
        space = self._space(offered := self._offered())
        values, labels = {x.path: x.values.value for x in self.rows}, {path: offered[path].label for path in space}
        tries = self._size.tries if _has_range(space) else None
        self._sweeps.start(SweepRequest(values, labels, self._size.seeds, tries))

    def _take_best(self) -> None:
        self._sweeps.take_best()
        self._to_builder()


def _has_range(space: dict[str, Any]) -> bool:
    return any(isinstance(values, nk.Range) for values in space.values())


def _records(table: Any) -> list[dict[str, Any]]:
    """With plain Python values, and None for a gap."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
