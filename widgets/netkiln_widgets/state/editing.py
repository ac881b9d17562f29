"""Holds the set-up that is on the screen, and makes every change of it, with its way back."""

import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.data.encoding.labels import Label
from netkiln.devices import choose
from netkiln.errors import StateError
from netkiln.layers.pretrained import Pretrained
from netkiln.recipes.templates import Template
from netkiln_widgets.sources.kinds import Source
from netkiln_widgets.sources.opening import source_of, suited_to
from netkiln_widgets.state import changes
from netkiln_widgets.state.auto_run import AutoRun
from netkiln_widgets.state.background import BackgroundRun
from netkiln_widgets.state.explaining import explain
from netkiln_widgets.state.history import History
from netkiln_widgets.state.loaded_data import LoadedData
from netkiln_widgets.state.nesting import Place, Tree, freeze_as, frozen_in, is_frozen, layers_at, set_frozen
from netkiln_widgets.state.run_options import RunOptions
from netkiln_widgets.state.setup import Setup
from netkiln_widgets.state.subject import trail_of
from netkiln_widgets.state.training import Training
from netkiln_widgets.state.weights import Numbers


def is_on(model: nk.Model, device: str) -> bool:
    """Whether the model is where the device picker says. What "auto" is depends on the model."""
    return (device == "auto" and model._placement.is_auto) or choose(device).name == model.device


class Editing:
    """The half of `Experiment` that starts no run. A change runs inside `attempt`, and can then be undone."""

    def __init__(self) -> None:
        self.setup = Setup()
        self.history = History()
        self.run: BackgroundRun | None = None  # that is under way
        self.device = "auto"
        self.error = ""
        self.observer: Callable[[bool], None] | None = None  # told whether only a run has moved
        # Widget handlers, cells and the threads that follow runs all get here.
        self._lock = threading.RLock()
        self._publishing = False
        self._before: Setup | None = None  # the change that is being made
        self._left: weakref.WeakKeyDictionary[nk.Model, weakref.ref[Numbers]] = weakref.WeakKeyDictionary()

    @property
    def busy(self) -> bool:
        return self.run is not None

    @property
    def paused(self) -> bool:
        return self.run is not None and self.run.state == "paused"

    @property
    def training(self) -> Training | None:
        return self.run if isinstance(self.run, Training) else None

    @property
    def auto(self) -> AutoRun | None:
        return self.run if isinstance(self.run, AutoRun) else None

    @property
    def optimizer(self) -> nk.Optimizer:
        return self.setup.settings.optimizer

    @property
    def run_options(self) -> RunOptions:
        return self.setup.settings.options

    @property
    def set_aside(self) -> Setup | None:
        """The trained set-up that an edit has displaced, or that the last run has made much worse."""
        weights = self.setup.weights
        is_worse = weights and weights.outcome and weights.outcome.setback
        return self.history.other_trained(self.setup) if is_worse or not self.setup.trained else None

    def attempt(self, action: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        """Does what a user asked for, turns a failure into words, and redraws."""
        with self._lock:
            if self._publishing:  # a pane is writing to its own widgets, which call back as if edited
                return
            self.error = ""
            try:
                self.catch_up()
                # A change during a run is a part of that run, and is undone with it.
                self._before = None if self.busy else self.setup
                action(*args, **kwargs)
            except Exception as error:  # from a widget's handler it would reach only Jupyter's log
                self.error = explain(error)
            if self._before and self._before.differs_from(self.setup):
                self.history.record(self._before)
            self._before = None
            self.publish()

    def publish(self, *, progress: bool = False) -> None:
        with self._lock:
            self._publishing = True
            try:
                if self.observer:
                    self.observer(progress)
            finally:
                self._publishing = False

    def catch_up(self) -> None:
        """Takes in what a cell has done to the model: training it, setting its weights, freezing it or moving it."""
        with self._lock:
            old, weights = self.setup, self.setup.weights
            if weights is None or weights.numbers is None or weights.model._closed or _is_training(weights.model):
                return
            if not is_on(weights.model, self.device):
                self.device = weights.model.device
            new = old if weights.numbers.are_those_of(weights.model) else changes.with_changed_weights(old)
            if frozen_in(weights.model.layers) != frozen_in(new.design.layers):
                new = replace(new, design=new.design.with_layers(weights.model.layers, edited=True))
            if new is not old:
                self.history.record(old)
                self.show(new)

    def undo(self) -> None:
        if self.history.past and self._is_at_rest():
            self._go_to(self.history.back(self.setup))

    def redo(self) -> None:
        if self.history.future and self._is_at_rest():
            self._go_to(self.history.forward(self.setup))

    def return_to_trained(self) -> None:
        self.settled()
        if (wanted := self.set_aside) and self._is_at_rest():
            self._go_to(self.history.go_to(wanted, self.setup))

    def open(self, value: Any, name: str = "", beside: Mapping[str, Any] | None = None) -> None:
        """Uses a path or a notebook's variable as the data. The arguments are those of `source_of`."""
        model = self.setup.model
        with caught_warnings():  # of a trial reading; the data's report will have them
            source = source_of(value, model.preprocessing if model else None, name, beside)
        self.open_source(source)

    def open_source(self, source: Source) -> None:
        self.use_source(changes.as_before(source, self.setup, self.history.past))

    def use_source(self, source: Source, template: Template | None = None) -> None:
        loaded = LoadedData.of(suited_to(source, None if template else self.setup.design.ports))
        old = self.settled()
        new = changes.with_data(old, loaded, template, self.device)
        self.show(replace(new, settings=new.settings.with_decay_fitted(_rows(new), old.settings, _rows(old))))

    def use_positive(self, label: Label) -> None:
        self.show(changes.with_positive(self.settled(), label, self.device))

    def use_setup(self, new: Setup) -> None:
        """One that was read from a file. It gets new weights, unless it has a model."""
        self.settled()
        self.device = new.model.device if new.model and not is_on(new.model, self.device) else self.device
        self.show(new if new.model else new.built(self.device))

    def set_layers(self, tree: Tree) -> None:
        self._refuse_during_auto()
        new, old = (
            (self.setup.design.with_tree(x).architecture.to_config(), x.made()[1]) for x in (tree, self.setup.tree())
        )
        if new != old:
            self.show(changes.with_layers(self.settled(), tree, self.device))

    def freeze_or_unfreeze(self, place: Place, blocks: int | str | None = None) -> None:
        """In the model itself, which goes on training if it is. `blocks` are those of a pretrained base that learn."""
        self._refuse_during_auto()
        setup = self.setup
        layers = setup.stack if setup.model else [each.replace() for each in setup.stack]
        layer = layers_at(layers, place[0])[place[1]]
        if isinstance(layer, Pretrained) and blocks is not None:
            layer.unfreeze(blocks)
        else:
            set_frozen(layer, not is_frozen(layer))
        if self.training:
            self.training.note_freezing()
        self.show(replace(setup, design=setup.design.with_layers(layers, edited=True)))

    def reset(self) -> None:
        self.show(self.settled().afresh().built(self.device))

    def set_optimizer(self, optimizer: nk.Optimizer) -> None:
        """A run that is under way takes its learning rate."""
        self._refuse_during_auto()
        self.show(replace(self.setup, settings=self.setup.settings.with_optimizer(optimizer)))
        if self.run:
            self.run.set_rate(self.optimizer.learning_rate)

    def set_run_options(self, options: RunOptions) -> None:
        self._refuse_during_auto()
        is_edit = (self.run_options.seed, self.run_options.dtype) != (options.seed, options.dtype)
        old = self.settled() if is_edit else self.setup
        settings = replace(old.settings, options=options).with_decay_fitted(_rows(old), old.settings, _rows(old))
        new = replace(old, settings=settings)
        self.show(new.untrained(old.legacy).built(self.device) if is_edit else new)

    def set_device(self, name: str) -> None:
        if self.busy:
            raise StateError("Stop the training before changing the device.")
        if self.setup.model:
            self.setup.model.to(name)
        self.device = name
        if not self.setup.trained:
            self.show(self.setup.built(name))

    def settled(self) -> Setup:
        """The set-up once any run has been stopped, scored and kept."""
        with self._lock:
            if run := self.run:
                run.run.stop()
                run.conclude()
                self._take_end(run)
                self._before = self.setup
            return self.setup

    def show(self, new: Setup) -> None:
        """Its model has to have its numbers."""
        self.setup = new
        if new.weights and new.weights.numbers:
            self._left[new.weights.model] = weakref.ref(new.weights.numbers)

    def _refuse_during_auto(self) -> None:
        if self.auto:
            raise StateError("Auto is choosing the layers and the settings. Wait for it, or stop it, to change them.")

    def _is_at_rest(self) -> bool:
        if not self.busy and self.setup.model and _is_training(self.setup.model):
            raise StateError("A cell is training the model. Stop that run, or wait for it, before you go back.")
        return not self.busy

    def _take_end(self, run: BackgroundRun) -> None:
        self.run = None
        if isinstance(run, Training):
            self.show(replace(self.setup, weights=run.weights()))
        elif isinstance(run, AutoRun):
            self.error = self.error or (f"Auto could not go on. {explain(run.error)}" if run.error else "")
            if run.result:
                self.history.record(run.before)
            self.show(run.ending())

    def _go_to(self, target: Setup) -> None:
        self._before, old = None, self.setup  # moving through the history is no change to be added to it
        if target.weights is None or target.weights.numbers is None:
            made_from = [(x.loaded, x.design, x.settings.options.seed, x.settings.options.dtype) for x in (old, target)]
            is_same = not old.trained and old.heritage is target.heritage and made_from[0] == made_from[1]
            self.show(replace(target, weights=old.weights, faults=old.faults) if is_same else target.built(self.device))
            return
        model, numbers = target.weights.model, target.weights.numbers
        # A cell may have trained it while it was off the screen. `catch_up` then keeps both states.
        left = self._left[model]()
        if left is not numbers and (left is None or left.are_those_of(model)):
            _rewind_plots(model, numbers)
            numbers.put_into(model)
        self.show(target)
        freeze_as(model.layers, frozen_in(target.design.layers))
        if not is_on(model, self.device):
            model.to(self.device)
        self.catch_up()


def _rows(setup: Setup) -> int:
    return len(setup.rows.train) if setup.rows else 0


def _is_training(model: nk.Model) -> bool:
    return model._built is not None and model._built.sharing.is_training


def _rewind_plots(model: nk.Model, numbers: Numbers) -> None:
    """They keep only the moments of the epochs that both states share."""
    if numbers.contents:
        pairs = zip(model.history.get("loss", ()), numbers.contents.history.get("loss", ()), strict=False)
        trail = trail_of(model)
        trail.rewind(sum(ours == theirs for ours, theirs in pairs))
        trail.epoch = numbers.epochs
