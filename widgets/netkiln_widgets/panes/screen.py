"""Where each pane goes."""

from pathlib import Path
from typing import Any

import anywidget

from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import close_tree, column, row, styled
from netkiln_widgets.panes.controls import ControlsPane
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.diagram import DiagramPane
from netkiln_widgets.panes.gallery import GuidePane
from netkiln_widgets.panes.glance import GlancePane
from netkiln_widgets.panes.notices import NoticesPane
from netkiln_widgets.panes.pane import STYLES, Pane
from netkiln_widgets.panes.plots import PlotsPane
from netkiln_widgets.panes.pretrained import DownloadPane
from netkiln_widgets.panes.reasons import ReasonsPane
from netkiln_widgets.panes.save import SavePane
from netkiln_widgets.panes.settings import SettingsPane
from netkiln_widgets.panes.stack import StackPane
from netkiln_widgets.panes.status import StatusPane
from netkiln_widgets.panes.views import ViewsPane
from netkiln_widgets.state.experiment import Experiment, explain
from netkiln_widgets.storage.recovery import Recovery
from netkiln_widgets.storage.run_store import RunStore
from netkiln_widgets.storage.sweeps import Sweeps


class _Assets(anywidget.AnyWidget):
    """An unseen widget that brings the screen's style sheet, key handling and dragging to the page."""

    _esm = "".join(Path(__file__).with_name(f"{x}.js").read_text(encoding="utf-8") for x in ("splitters", "screen"))
    _css = STYLES


def _splitter(name: str, pane: str, *, upright: bool = True) -> lazy_widgets.HTML:
    """A bar that resizes a pane. See splitters.js."""
    facts = f'data-name="{name}" aria-orientation="{"vertical" if upright else "horizontal"}" tabindex="0"'
    bar = f'<div role="separator" {facts} title="Drag to resize {pane}. A double click puts it back"></div>'
    return styled(lazy_widgets.HTML(value=bar), "splitter")


class Screen:
    """The widgets of one experiment, redrawn whenever it changes. `shell` is IPython, where there is one."""

    def __init__(self, experiment: Experiment, run_store: RunStore, sweeps: Sweeps, shell: Any = None) -> None:
        self._experiment = experiment
        self._shell = shell
        self._state = False, False
        self.recovery = Recovery(experiment, sweeps)
        self.data = DataPane(experiment, shell.user_ns if shell else {})
        self.stack = StackPane(experiment)
        self.settings = SettingsPane(experiment)
        self.controls = ControlsPane(experiment)
        self.save = SavePane(experiment, self.recovery)
        self.status = StatusPane(experiment)
        self.download = DownloadPane(experiment)
        self.reasons = ReasonsPane(experiment)
        self.plots = PlotsPane(experiment)
        self.notices = NoticesPane(experiment, self.recovery, run_store, self.data)
        self.diagram = DiagramPane(experiment, self.stack, self.plots)
        self.glance = GlancePane(experiment)
        self.guide = GuidePane(experiment)

        messages = [self.save.question, self.notices.widget, self.plots.hints, self.reasons.widget, self.guide.widget]
        making = column([self.settings.widget, self.stack.widget, column(messages, "messages")], "making")
        scene = row([self.glance.widget, _splitter("glance", "the data's picture"), self.diagram.widget], "scene")
        results = [row([self.controls.widget, self.save.widget], "actions"), self.status.widget, scene]
        results += [_splitter("plots", "the plots", upright=False), self.plots.widget]
        body = row([making, _splitter("making", "the layers"), column(results, "results")], "body", "network")
        self.views = ViewsPane(experiment, self.data, body, self.notices.widget, run_store, sweeps, self.recovery)
        self.notices.show_sweep = lambda: self.views.choose("Sweep")
        top = column([self.data.widget, self.views.widget, self.data.problem], "data")
        self.page = _Assets(layout={"display": "none"})
        self.page.on_msg(lambda _, message, __: experiment.attempt(self.stack.drop, **message))
        self.widget = column([self.page, top, self.download.widget, body, self.views.sheet], "workbench")

        experiment.observer = self._refresh
        experiment.publish()
        self.widget.reveal()
        if shell:
            shell.events.register("post_run_cell", self._after_cell)

    def close(self) -> None:
        self._experiment.observer = None
        self._experiment.publish()  # waits for a redraw that is under way
        if self._shell:
            self._shell.events.unregister("post_run_cell", self._after_cell)
        self.recovery.close()
        if download := self._experiment.download:
            download.cancel()
        self.settings.devices.speeds.cancel()
        self.views.close()
        close_tree(self.widget)

    def _after_cell(self, _result: object) -> None:
        self._experiment.catch_up()
        self._experiment.publish()

    def _refresh(self, progress: bool) -> None:
        """While a run just goes on, the many widgets that it cannot change cost it no time."""
        state = self._experiment.busy, self._experiment.paused
        panes: list[Pane] = [self.status, self.download, self.reasons, self.save, self.plots, self.diagram]
        if not progress or state != self._state:
            panes = [self.data, self.glance, self.guide, self.stack, self.settings, self.controls, *panes, self.views]
        self._state = state
        for pane in panes:
            try:
                pane.refresh()
            except Exception as error:  # one broken pane must not freeze the rest, or hide in the log
                self._experiment.error = explain(error)
        self.notices.refresh()
