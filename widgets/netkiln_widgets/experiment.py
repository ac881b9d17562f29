"""All that the screen shows and can change, without a widget in it. Panes only draw this and call it."""

import dataclasses
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import netkiln as nk
from netkiln.data import Dataset
from netkiln.data.series_dataset import SeriesDataset
from netkiln.devices import choose
from netkiln.errors import NetkilnError, StateError
from netkiln.layers import Layer, outline
from netkiln.training.optimizers import Optimizer
from netkiln_widgets.caught import caught_warnings
from netkiln_widgets.nesting import every_outline
from netkiln_widgets.online import Online
from netkiln_widgets.opening import source_of
from netkiln_widgets.run_options import RunOptions
from netkiln_widgets.sources import Sample, Source
from netkiln_widgets.starters import starter_for
from netkiln_widgets.training import Training


def explain(error: BaseException) -> str:
    """An error as a sentence for the screen."""
    return str(error) if isinstance(error, NetkilnError | OSError) else f"Unexpected {type(error).__name__}: {error}"


@dataclass
class Setup:
    """Data, a network, and what has been learned. An edit makes a new one, so that Undo can bring back the old."""

    source: Source | None = None
    data: Dataset | None = None
    layers: list[Layer] = field(default_factory=list)
    edited: bool = False  # the layers are the user's own, so new data does not replace them
    sample: str | None = None
    model: nk.Sequential | None = None
    given: bool = False  # the model came from outside, and may be trained without having a history
    training: Training | None = None
    online: Online | None = None  # until the next press of Train
    data_problem: str = ""
    faulty_layer: str = ""  # the name of the one whose card shows an error
    network_problem: str = ""  # no layer is at fault, yet the model could not be made
    output_problem: str = ""  # it was made, but does not suit the data

    @property
    def input_shape(self) -> Any:
        return (self.model and self.model.input_shape) or (self.data and self.data.input_shape)

    @property
    def trained(self) -> bool:
        return self.model is not None and bool(self.given or self.training or self.model.history.get("loss"))

    @property
    def obstacle(self) -> str:
        """Why training cannot start, or nothing."""
        if self.data is None:
            return "Choose data to train on."
        if self.model is None or self.output_problem:
            return f"Fix {self.faulty_layer or 'the network'} before training."
        return ""


class Experiment:
    """The state behind a workbench. Whatever changes it runs inside `attempt`."""

    def __init__(self) -> None:
        self.setup = Setup()
        self.set_aside: Setup | None = None  # trained, and displaced by an edit
        self.optimizer: Optimizer = nk.Adam()
        self.run_options = RunOptions(epochs=starter_for(None).epochs)
        self.device = "auto"
        self.error = ""
        self.observer: Callable[[], None] | None = None
        # Widget handlers, cells and the thread that follows a run all get here.
        self._lock = threading.RLock()
        self._publishing = False

    @property
    def busy(self) -> bool:
        return any(each and each.active for each in (self.setup.training, self.setup.online))

    @property
    def paused(self) -> bool:
        run = self.setup.online or (self.setup.training.run if self.setup.training else None)
        return run is not None and run.state == "paused"

    def attempt(self, action: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        """Does what a user asked for, turns a failure into words, and redraws."""
        with self._lock:
            if self._publishing:  # a pane is writing to its own widgets, which call back as if edited
                return
            self.error = ""
            try:
                action(*args, **kwargs)
            except Exception as error:  # from a widget's handler it would reach only Jupyter's log
                self.error = explain(error)
            self.publish()

    def publish(self) -> None:
        with self._lock:
            self._publishing = True
            try:
                if self.observer:
                    self.observer()
            finally:
                self._publishing = False

    def open(self, value: Any, name: str = "", beside: Mapping[str, Any] | None = None) -> None:
        """Uses a path or a notebook's variable as the data. The arguments are those of `source_of`."""
        self.use_source(source_of(value, self.setup.model.preprocessing if self.setup.model else None, name, beside))

    def use_source(self, source: Source) -> None:
        """A source that fails stays open, because another of its options is the usual way out."""
        new = Setup(source, sample=source.name if isinstance(source, Sample) else None)
        try:
            with caught_warnings():  # each is also a line of the data's report, which the screen shows
                new.data = source.load()
        except NetkilnError as error:
            new.data_problem = str(error)
        self._change_data(new)

    def use_model(self, model: nk.Sequential) -> None:
        self.setup = Setup(layers=list(model.layers), edited=True, model=model, given=True)
        self.device = model.device
        self.run_options, optimizer = self.run_options.taken_from(model)
        self.optimizer = optimizer or self.optimizer

    def set_layers(self, layers: list[Layer]) -> None:
        old = self.setup
        if [each.to_config() for each in layers] != [each.to_config() for each in old.layers]:
            new = Setup(old.source, old.data, layers, edited=True, sample=old.sample, data_problem=old.data_problem)
            self._replace(self._built(new))

    def set_device(self, name: str) -> None:
        if self.busy:
            raise StateError("Stop the training before changing the device.")
        if self.setup.model:
            self.setup.model.to(name)
            self.device = name
        else:
            self.device = name
            self.setup = self._built(dataclasses.replace(self.setup))

    def undo(self) -> None:
        """Brings back the trained network that an edit displaced, with its data."""
        restored, self.set_aside = self.set_aside, None
        if restored and restored.model:
            self._replace(restored)
            if choose(self.device).name != restored.model.device:
                self.device = restored.model.device

    def train(self) -> None:
        setup = self.setup
        if self.busy:  # the second half of a double click
            return
        if setup.obstacle or setup.model is None or setup.data is None:
            raise StateError(setup.obstacle)
        settings = (self.optimizer, self.run_options)
        setup.training = Training(setup.model, setup.data, self.publish, *settings, earlier=setup.training)
        self.set_aside = setup.online = None

    def learn_online(self) -> None:
        setup, options = self.setup, self.run_options
        if self.busy:
            return
        if setup.obstacle or setup.model is None or not isinstance(setup.data, SeriesDataset):
            raise StateError(setup.obstacle or "Online learning needs a series. Set Task to forecast.")
        settings = {"loss": options.loss, "optimizer": options.scheduled(self.optimizer).replace()}
        settings |= options.learning(setup.layers)
        setup.online = Online(setup.model, setup.data, setup.trained, self.publish, **settings)

    def pause_or_resume(self) -> None:
        if self.setup.online:
            self.setup.online.pause_or_resume()
        elif self.setup.training:
            run = self.setup.training.run
            run.resume() if run.state == "paused" else run.pause()

    def stop(self) -> None:
        if self.setup.online:
            self.setup.online.stop()
        if self.setup.training:
            self.setup.training.run.stop()

    def _change_data(self, new: Setup) -> None:
        old = self.setup
        new.edited = old.edited
        starter = starter_for(new.sample)
        new.layers = starter.layers(new.data) if new.data and not old.edited else old.layers
        if self.run_options.epochs == starter_for(old.sample).epochs:
            self.run_options = self.run_options.replace(epochs=starter.epochs)
        if old.given and old.model and not old.training and not _mismatch(old.model, new.data):
            # A model that was handed in is there to be trained on, so it stays for any data that suits it.
            new.model, new.given = old.model, True
            self.stop()
            self.setup = new
        else:
            self._replace(self._built(new))

    def _built(self, setup: Setup) -> Setup:
        """`setup` with a fresh model, or with the reason why there is none."""
        setup.network_problem = ""
        if setup.data is None:
            return setup
        setup.faulty_layer = next(
            (each.name for each in every_outline(outline(setup.layers, setup.data.input_shape)) if each.error), ""
        )
        if setup.faulty_layer:
            return setup
        try:
            layers = [layer.replace() for layer in setup.layers]  # without the weights of an earlier model
            setup.model = nk.Sequential(layers, input_shape=setup.data.input_shape, device=self.device, seed=0)
        except NetkilnError as error:
            setup.network_problem = str(error)
        else:
            setup.layers = list(setup.model.layers)  # the model's own copies, which a cell can freeze
            setup.output_problem = _mismatch(setup.model, setup.data)
        return setup

    def _replace(self, new: Setup) -> None:
        self.stop()
        if self.setup.trained:
            self.set_aside = self.setup
        self.setup = new


def _mismatch(model: nk.Sequential, data: Dataset | None) -> str:
    try:
        if data is not None:
            model.check(data)
    except NetkilnError as error:
        return str(error)
    return ""
