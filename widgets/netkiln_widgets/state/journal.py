"""All that was done to a model on the screen, as the Python that does it again."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

import netkiln as nk
from netkiln.data import Dataset
from netkiln.errors import FileError
from netkiln.formats.script import Call, Raw, own_definitions, statement
from netkiln.layers.pretrained import Pretrained, bases_in, with_inner
from netkiln.layers.submodel import Submodel
from netkiln.model.loading import model_of
from netkiln.registry import is_built_in
from netkiln.training import LOSSES, METRICS
from netkiln.training.optimizers import members
from netkiln_widgets.state.loaded_data import Rows, validation_option
from netkiln_widgets.state.model_code import model_code
from netkiln_widgets.state.nesting import PathKey, Place, every_layer, frozen_in, is_within

CHANGED_ELSEWHERE = "the weights were changed outside the screen, as by a cell"
FROM_CODE = "the model came from code with weights of its own, and this starts from new ones"


@dataclass(frozen=True)
class Journal:
    """`doubts` are the reasons why running it would not give the same weights."""

    statements: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # the names of the user's own layers and functions
    loaded: tuple[str, int] | None = None  # the file that it starts from, and when that was written
    # The model after the last statement.
    weights: str = ""
    frozen: tuple[bool, ...] = ()
    device: str = ""

    @classmethod
    def of_new(cls, model: nk.Model) -> Self:
        return cls()._built(model)._at(model)

    @classmethod
    def of_file(cls, model: nk.Model, path: Path) -> Self:
        loading = statement(Call("nk.load", path, device=model.device), "model = ")
        needs = tuple(own_definitions(model.layers))
        return cls((loading,), needs=needs, loaded=(str(path), path.stat().st_mtime_ns))._at(model)

    @classmethod
    def of_auto(cls, model: nk.Model, options: Mapping[str, Any]) -> Self:
        usual = {"effort": 1, "pretrained": True}
        given = {name: each for name, each in options.items() if each != usual.get(name)}
        return cls((statement(Call("nk.auto", Raw("data"), **given), "model = "),))._at(model)

    @classmethod
    def of_given(cls, model: nk.Model) -> Self:
        journal = cls.of_new(model)
        if model.input_shape is None:
            fresh = not any("_site" in vars(layer) for _, layer in every_layer(model.layers))
        else:
            plan = dataclasses.replace(model._architecture, layers=tuple(each.replace() for each in model.layers))
            try:
                fresh = model.optimizer is None and digest(model_of(plan, "numpy", model.seed)) == journal.weights
            except FileError:  # the checkpoint of its base is not on this computer
                fresh = False
        return journal if fresh else journal.doubting(FROM_CODE)

    @classmethod
    def from_note(cls, note: Mapping[str, Any]) -> Self:
        """From its fields, as they come back from JSON."""
        fields: Any = {name: tuple(each) if isinstance(each, list) else each for name, each in note.items()}
        return cls(**fields)

    def succeeded_by(self, model: nk.Model, kept: Mapping[str, str]) -> Self:
        """`model` was built anew, and given the weights of some layers of this one: `kept` has their names in each."""
        copying = statement(Call("model.inherit", Raw("earlier"), layers=kept))
        return self._then("earlier = model")._built(model)._then(copying)._at(model)

    def caught_up(self, model: nk.Model) -> Self:
        """With what has happened to the model since the last statement."""
        journal = self
        if self.weights and digest(model) != self.weights:
            journal = journal.doubting(CHANGED_ELSEWHERE)
        journal = journal.moved_with(model)
        if freezing := _freezing(model.layers, self.frozen):
            journal = journal._then(freezing)
        return journal._at(model)

    def moved_with(self, model: nk.Model) -> Self:
        if model.device == self.device:
            return self
        return dataclasses.replace(self._then(statement(Call("model.to", model.device))), device=model.device)

    def fitted(self, rows: Rows, arguments: Mapping[str, Any], weights: str, *, fails: bool = False) -> Self:
        given = {name: each for name, each in arguments.items() if each is not None and each != []}
        held_out = {name: Raw("validation") for name in validation_option(rows)}
        fit = statement(Call("model.fit", Raw("data" if isinstance(rows, Dataset) else "*train"), **held_out, **given))
        if fails:
            indented = fit.replace("\n", "\n    ")
            fit = f"try:\n    {indented}\nexcept nk.NetkilnError as error:\n    print(error)"
        own = list(own_definitions([*members(given["optimizer"]).values(), given.get("step")]))
        losses = loss.values() if isinstance(loss := given.get("loss"), Mapping) else [loss]
        own += [each for each in losses if each and not is_built_in(LOSSES[each])]
        metrics = asked.values() if isinstance(asked := given.get("metrics", ()), Mapping) else [asked]
        own += [name for each in metrics for name in each or () if METRICS.is_own(name)]
        return dataclasses.replace(self._then(fit), needs=(*self.needs, *own), weights=weights)

    def doubting(self, why: str) -> Self:
        return dataclasses.replace(self, doubts=tuple(dict.fromkeys([*self.doubts, why])))

    def reasons(self) -> list[str]:
        """The doubts, with any that the disk gives now."""
        if self.loaded and not ((path := Path(self.loaded[0])).exists() and path.stat().st_mtime_ns == self.loaded[1]):
            return [*self.doubts, f"{path.name} has been replaced or removed since it was opened"]
        return list(self.doubts)

    def _built(self, model: nk.Model) -> Self:
        journal = self._then(model_code(model))
        # The call that makes an inner model cannot freeze it as a whole. A base comes frozen, and only as a whole.
        inside = {each for base in bases_in(model.layers) for each in with_inner(base.layers)}
        made = [
            isinstance(x, Pretrained) or not (x.trainable or isinstance(x, Submodel) or x in inside)
            for _, x in every_layer(model.layers, in_models=True)
        ]
        if freezing := _freezing(model.layers, made):
            journal = journal._then(freezing)
        return dataclasses.replace(journal, needs=(*self.needs, *own_definitions(model.layers)))

    def _then(self, code: str) -> Self:
        return dataclasses.replace(self, statements=(*self.statements, code))

    def _at(self, model: nk.Model) -> Self:
        return dataclasses.replace(self, weights=digest(model), frozen=frozen_in(model.layers), device=model.device)


def digest(model: nk.Model) -> str:
    """Of the weights, if there are any yet."""
    return "" if model.input_shape is None else digest_of(model.get_weights())


def digest_of(weights: Iterable[NDArray[Any]]) -> str:
    made = hashlib.sha256()
    for each in weights:
        made.update(each.data)
    return made.hexdigest()


def _freezing(layers: Sequence[nk.Layer], frozen: Sequence[bool]) -> str:
    """The lines that lead from `frozen` to the layers as they are. A whole inner model gets a loop."""
    pairs = zip(every_layer(layers, in_models=True), frozen, strict=False)
    changed = {place: layer.trainable for (place, layer), was in pairs if layer.trainable == was}
    lines = []
    for place, layer in every_layer(layers, in_models=True):
        address = (*place[0], (place[1], PathKey("layers")))
        inner = [(address, index) for index in range(len(layer.layers))] if isinstance(layer, Submodel) else []
        own = [each for each in changed if each == place or is_within(each[0], place)]
        if own and isinstance(layer, Pretrained) and layer._unfrozen is not None:
            lines.append(statement(Call(f"{_expression(place)}.unfreeze", layer._unfrozen)))
            changed = {each: flag for each, flag in changed.items() if each not in own}
        if place in changed:
            lines.append(f"{_expression(place)}.trainable = {changed[place]}")
        if len(inner) > 1 and {*map(changed.get, inner)} in ({True}, {False}):
            (wanted,) = {*map(changed.pop, inner)}
            lines.append(f"for layer in {_expression(place)}.layers:\n    layer.trainable = {wanted}")
    return "\n".join(lines)


def _expression(place: Place) -> str:
    code = "model.layers"
    for index, key in place[0]:
        code += f"[{index}].{key.option}" + ("" if key.branch is None else f"[{key.branch}]")
    return f"{code}[{place[1]}]"
