"""All that the screen says something about, as one value. Each change makes a new one, and Undo brings back the old."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import netkiln as nk
from netkiln.data import Dataset, Preprocessing
from netkiln.data.encoding.labels import Label
from netkiln.errors import NetkilnError, StateError
from netkiln.layers import Layer
from netkiln.training.fit_options import FitOptions
from netkiln.training.preparation import prepare
from netkiln_widgets.sources.kinds import Source
from netkiln_widgets.sources.named import NamedArrays, NamedSource, arrays_on_offer, usual_arrays
from netkiln_widgets.sources.precedent import EarlierChoices
from netkiln_widgets.state.design import Design, copied
from netkiln_widgets.state.heritage import Heritage, first_weights
from netkiln_widgets.state.links import Links
from netkiln_widgets.state.loaded_data import LoadedData, Rows, examples
from netkiln_widgets.state.nesting import Tree, every_layer, every_outline, is_frozen
from netkiln_widgets.state.online import Online
from netkiln_widgets.state.run_options import RunOptions
from netkiln_widgets.state.scoring import aims, has_learned_validation
from netkiln_widgets.state.settings import TrainingSettings
from netkiln_widgets.state.weights import Lesson, Numbers, Weights

_CHECKED_ROWS = 64


class Faults(NamedTuple):
    layer: str = ""  # the name of the one whose card shows an error
    network: str = ""  # no layer is at fault, yet the model could not be made
    mismatch: str = ""  # it was made, but does not suit the data


@dataclass(frozen=True, eq=False)
class Setup:
    loaded: LoadedData = field(default_factory=LoadedData)
    design: Design = field(default_factory=Design)
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    heritage: Heritage | None = None  # what untrained weights are made from, beside the seed
    weights: Weights | None = None
    faults: Faults = field(default_factory=Faults)
    online: Online | None = None  # the latest run on a copy of the network
    shows_online: bool = False  # until the next press of Train

    @property
    def source(self) -> Source | None:
        return self.loaded.source

    @property
    def rows(self) -> Rows | None:
        return self.loaded.rows

    @property
    def data(self) -> Dataset | None:
        return self.loaded.dataset

    @property
    def model(self) -> nk.Model | None:
        return self.weights.model if self.weights else None

    @property
    def options(self) -> RunOptions:
        """Those that act on this data."""
        return self.settings.options.suited_to(None if self.design.step else self.data)

    @property
    def trained(self) -> bool:
        return self.weights is not None and self.weights.trained

    @property
    def trained_numbers(self) -> Numbers | None:
        """What tells one state of training from another."""
        return self.weights.numbers if self.weights and self.trained else None

    @property
    def shown_online(self) -> Online | None:
        return self.online if self.shows_online else None

    @property
    def online_copy(self) -> nk.Model | None:
        """That has learned online since the last press of Train, once its run has ended."""
        online = self.shown_online
        return online.stream.model if online and online.has_ended and not online.error else None

    @property
    def predictor(self) -> nk.Model | None:
        """The model that has learned last, if any has."""
        return self.online_copy or (self.model if self.trained else None)

    @property
    def positive(self) -> Label | None:
        """The class that has been chosen for scoring, if any: the data's, or else the model's."""
        known = (each.preprocessing for each in (self.data, self.model) if each)
        return next((each.positive for each in known if each and each.positive is not None), None)

    @property
    def stack(self) -> list[Layer]:
        """The model's own layers, if there is a model."""
        return list(self.model.layers if self.model else self.design.layers)

    @property
    def input_shape(self) -> Any:
        """Of the first input."""
        built = self.model and self.model._built
        return built.network.input_shape if built else self.design.input_shape(self.data)

    @property
    def obstacle(self) -> str:
        """Why training cannot start, or nothing."""
        if self.rows is None:
            return "Choose data to train on."
        is_set = self.design.several_ports if self.design.wired_here else self.design.is_graph
        if self.faults.mismatch and (is_set or self.design.step):
            return "Choose data that suits this model."
        if self.model is None or self.faults.mismatch:
            return f"Fix {self.faults.layer or 'the network'} before training."
        return ""

    @property
    def legacy(self) -> Heritage | None:
        """What an edit inherits: these weights once they are trained, or else what they were made from."""
        is_own = self.weights and self.trained and self.weights.model._built
        return Heritage.of(self.weights) if self.weights and is_own else self.heritage

    def ready(self) -> tuple[Weights, Rows]:
        """Refuses unless training can start."""
        if self.obstacle or self.weights is None or self.rows is None:
            raise StateError(self.obstacle)
        return self.weights, self.rows

    def fit_options(self) -> dict[str, Any]:
        """What Train gives `fit` beside the rows."""
        (weights, rows), in_code = self.ready(), self.design.in_code
        given = self.options.arguments(weights.model, rows, copied(self.settings.optimizer))
        if isinstance(rows, NamedArrays):
            loss = in_code.get("loss") if self.design.several_ports else given["loss"]
            given |= {"loss": None} | aims(weights.model, rows, loss)[0]
        given |= {"loss": None, "metrics": None} if self.design.step else {}
        given |= {name: in_code[name] for name in ("step", "loss_weights") if name in in_code}
        return given | ({"optimizer": copied(in_code["optimizer"])} if "optimizer" in in_code else {})

    def next_lesson(self) -> Lesson | None:
        """What the weights will have learned from after a run. Another split of this data is not forgotten for it."""
        earlier = self.weights.lesson if self.weights else None
        if not (self.rows and self.source) or (earlier and earlier.name == self.rows.name):
            return earlier
        return Lesson(self.rows.name, self.loaded.fingerprint, EarlierChoices.of(self.source))

    @property
    def knows_validation(self) -> bool:
        """Whether the weights have learned from the validation rows, so that those are no longer held out."""
        return self.model is not None and has_learned_validation(self.model, self.rows)

    @property
    def may_have_seen_test_rows(self) -> bool:
        weights, lesson = self.weights, self.weights.lesson if self.weights else None
        if weights is None or self.rows is None or lesson is None:
            return weights is not None and weights.handed_in
        return (weights.handed_in or lesson.name == self.rows.name) and lesson.fingerprint != self.loaded.fingerprint

    def tree(self, *, linked: bool = False) -> Tree:
        """With `linked`, even a stack's has links, and so can become a graph."""
        design, plan = self.design, self.design.architecture
        tree = Tree(design.layers, legacy.origins if (legacy := self.legacy) else {})
        tree.output = tree.nodes[-1] if tree.nodes and design.ends_in_output else None
        by_name = isinstance(self.source, NamedSource)
        if design.ports:
            is_named, has_one_way = bool(plan.whole_wiring.names), len(plan.inputs) + len(design.ports.outputs) == 2
            keeps_names = has_one_way and (is_named or by_name)
            outputs = self.ends()[1:] if has_one_way and not (keeps_names or design.in_code) else design.ports.outputs
            tree.links = Links(plan.inputs, tree.nodes, plan.whole_wiring, outputs, keeps_names)
        elif linked:
            first, last = self.ends()
            if not (shape := self.input_shape or arrays_on_offer(self.source).get(first)):
                raise StateError("Choose data first, so that the input has a shape.")
            port = design.for_input(shape).inputs[0]._replace(name=first)
            tree.links = Links([port], tree.nodes, plan.whole_wiring, [last], by_name)
        return tree

    def ends(self) -> tuple[str, str]:
        """Names for a stack's input and output: those of the arrays that feed it, if it has such."""
        return usual_arrays(self.source) or ("input", "output")

    def differs_from(self, other: "Setup") -> bool:
        """In a way that Undo can take back."""
        parts = ("loaded", "design", "heritage", "trained_numbers", "online")
        is_same = all(getattr(self, name) is getattr(other, name) for name in parts)
        return not is_same or self.settings.differs_from(other.settings)

    def untrained(self, heritage: Heritage | None, **changes: Any) -> Self:
        """Without a model, which `built` makes."""
        blank: dict[str, Any] = {"weights": None, "faults": Faults(), "online": None, "shows_online": False}
        return replace(self, heritage=heritage, **blank | changes)

    def or_with_data(self, present: LoadedData, known: Preprocessing | None) -> Self:
        """If it has no data: with the `present`, if that gives the `known` preprocessing, as only the same rows do."""
        if known and present.dataset:
            suits = present.dataset.preprocessing.to_config() == known.to_config()
        else:
            suits = self.design.is_graph and isinstance(present.source, NamedSource)
        return replace(self, loaded=present) if suits and self.rows is None else self

    def afresh(self, *, all_frozen: bool = False) -> Self:
        """With new weights. A frozen layer that came trained keeps its own, since it could not learn them again."""
        if (legacy := self.legacy) is None:
            return self.untrained(None)
        frozen = (place for place, layer in every_layer(self.design.layers) if is_frozen(layer))
        names = {legacy.origins.get(place) for place in frozen}
        names = names if all_frozen else names & legacy.donor.imported
        return self.untrained(legacy.only(names.__contains__))

    def shelved(self) -> Self:
        """Without a model that `built` can make again."""
        return self if self.trained else replace(self, weights=None)

    def built(self, device: str) -> Self:
        """With a new model, or with the reason why there is none."""
        try:
            design = self.design.following(self.rows).suited_to(self.data)[0]
        except NetkilnError as error:
            return replace(self, weights=None, faults=Faults(network=str(error)))
        return replace(self, design=design)._with_model(device)

    def _with_model(self, device: str) -> Self:
        design, options = self.design, self.settings.options
        shape = design.input_shape(self.data)
        outlines = design.outlines(shape)
        faulty = next((each.name for each in every_outline(outlines) if each.error), "")
        if shape is None or faulty:
            return replace(self, weights=None, faults=Faults(faulty))
        try:
            model = design.new_model(shape, device, options.seed, options.dtype)
        except NetkilnError as error:
            return replace(self, weights=None, faults=Faults(network=str(error)))
        return replace(self, weights=first_weights(model, self.heritage)).checked()

    def checked(self) -> Self:
        """With the reason why its model does not suit its data, if there is one."""
        unchecked = replace(self, faults=Faults())
        try:
            unchecked._check()
        except NetkilnError as error:
            step = self.design.step
            lead = f"This model trains with its own step, {type(step).__name__}, which cannot use this data. "
            return replace(self, faults=Faults(mismatch=lead * bool(step) + str(error)))
        return unchecked

    def _check(self) -> None:
        model, rows = self.model, self.rows
        if model is None or rows is None:
            return
        if isinstance(rows, Dataset) and self.design.several_ports:
            raise StateError(self.design.several_ports.wanted())
        if isinstance(rows, Dataset) and not self.design.step:
            model.check(rows)
            return
        options = {name: each for name, each in self.fit_options().items() if name != "callbacks"}
        few = replace(rows, train=rows.train.taken(slice(_CHECKED_ROWS))) if isinstance(rows, NamedArrays) else rows
        own, recipient = model._settings, model._recipient(model._settings)
        prepare(*examples(few, "train"), FitOptions(**options), own, recipient, model.seed, model._state_for)
