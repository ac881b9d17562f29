"""The plot panel, following the experiment's model."""

from dataclasses import replace
from typing import Any

from netkiln import Model
from netkiln.captured_warnings import caught_warnings
from netkiln.data.regrouping import with_validation_learned
from netkiln.training.examples import examples_from
from netkiln.training.goals import choose_objectives
from netkiln.training.watching.probe import Probe
from netkiln_widgets.controls.elements import Words
from netkiln_widgets.panes.gallery import guide_of
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.status import share_done, status_of
from netkiln_widgets.plots import docked
from netkiln_widgets.plots.live import PlotPanel
from netkiln_widgets.plots.still import Still
from netkiln_widgets.sources.named import NamedArrays
from netkiln_widgets.state.experiment import Experiment, Setup
from netkiln_widgets.state.loaded_data import Rows, examples
from netkiln_widgets.state.scoring import has_learned_validation
from netkiln_widgets.state.subject import Subject, is_early


class PlotsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = self.panel = PlotPanel()
        self._subject: Subject | None = None
        self._made_from: tuple[Any, ...] = ()
        self._stills: list[Still] = []
        self.panel.observe(self._on_close, "comm")
        self.hints = Words("", "notice")  # apart from the panel, whose plots would have to make room for them
        self.panel.observe(lambda change: self.hints.show("\n".join(change["new"])), "hints")

    def leave_still(self) -> None:
        """Adds an output to the running cell, which keeps a picture of the result for a saved notebook."""
        self._stills.append(Still(self.panel))
        self.experiment.publish()

    def refresh(self) -> None:
        setup, before = self.experiment.setup, self._subject
        was_live = bool(before and before.live)
        subject = self._current()
        if subject:
            experiment, weights = self.experiment, setup.weights
            training, outcome, online = experiment.training, weights and weights.outcome, setup.shown_online
            subject.live = experiment.busy and not experiment.paused
            subject.scores = weights.scores.test.every if weights and weights.scores else {}
            subject.failed = bool(online.error if online else outcome and outcome.error)
            subject.early = is_early(training.run.progress) if training else bool(outcome and outcome.early)
            subject.advises, subject.guide = not experiment.auto, setup.obstacle or guide_of(setup)
            subject.status, subject.share_done = status_of(experiment, {}), share_done(experiment)
        self.panel.show(subject)
        # Every cell leads here, and one that has just fitted a model of its own keeps the docked panel.
        takes_over = subject is not before or bool(subject and subject.live and not was_live)
        if takes_over or subject:
            docked.follow(subject, instead_of=None if takes_over else subject)
        if subject and not subject.live:
            for each in self._stills:
                each.show(subject)

    def _on_close(self, _change: object) -> None:
        """Closing the screen stops its run, and nothing else would tell the docked panel."""
        if (subject := self._subject) and subject.live:
            subject.live, subject.status = False, "Stopped, since its workbench was closed."
            docked.follow(subject, instead_of=subject)

    def _current(self) -> Subject | None:
        setup = self.experiment.setup
        model, rows, online = setup.model, None if setup.obstacle else setup.rows, setup.shown_online
        if fit := self.experiment.auto and self.experiment.auto.shown:
            rows = fit.recipe.data
        # Undo gives a model that goes back to other weights another history.
        made_from = (model, rows, online, model and model.history, model and model.loss, model and model.batch_size)
        if [*map(id, made_from[:4]), *made_from[4:]] != [*map(id, self._made_from[:4]), *self._made_from[4:]]:
            self._subject, self._made_from = Subject(model, online=online) if model else None, made_from
            if self._subject and model and rows:
                with caught_warnings():  # the data's report has them
                    self._subject.probe = _probe(model, rows, setup)
        return self._subject


def _probe(model: Model, rows: Rows, setup: Setup) -> Probe:
    if not isinstance(rows, NamedArrays):
        return Probe.of(model, with_validation_learned(rows) if has_learned_validation(model, rows) else rows)
    asked = replace(model._settings, loss=setup.fit_options()["loss"], metrics=())
    training, validation = (
        examples_from(*examples(rows, part), None, model._recipient(asked)) if len(getattr(rows, part)) else None
        for part in ("train", "validation")
    )
    assert training
    objectives = choose_objectives(model._network, training.targets, asked, None)
    return Probe(model._state, training, validation, objectives, model.batch_size or 32, None, None)
