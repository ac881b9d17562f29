"""The set-up that follows from another when it is given other data, other layers or a model."""

import re
from collections.abc import Sequence
from dataclasses import replace

import netkiln as nk
from netkiln.data.encoding.labels import Label
from netkiln.errors import StateError
from netkiln.network.architecture import InputSpec
from netkiln.recipes.recipe import Recipe
from netkiln.recipes.templates import Template, template_for
from netkiln.training.hit_rates import HIT_RATES
from netkiln_widgets.sources.kinds import SampleSource, Source
from netkiln_widgets.sources.named import NamedArrays, NamedSource
from netkiln_widgets.sources.opening import suited_to
from netkiln_widgets.sources.precedent import EarlierChoices
from netkiln_widgets.state.design import Design
from netkiln_widgets.state.journal import CHANGED_ELSEWHERE, Journal
from netkiln_widgets.state.loaded_data import LoadedData
from netkiln_widgets.state.nesting import Tree
from netkiln_widgets.state.run_options import RunOptions
from netkiln_widgets.state.setup import Setup
from netkiln_widgets.state.weights import Lesson, Numbers, Origin, Weights

_WATCHING_A_CLASS = re.compile(rf"(monitor=|StopAt\()\W(val_)?({'|'.join(HIT_RATES)})")


def as_before(source: Source, old: Setup, past: Sequence[Setup]) -> Source:
    """With the choices that were made for it on this screen, or when the weights learned from it.

    A sample starts afresh, since choosing it again is the way back to its own roles.
    """
    weights, is_sample = old.weights, isinstance(source, SampleSource)
    read = [each.source for each in (old, *reversed(past)) if each.source and each.rows and not is_sample]
    has_taught = weights is not None and weights.has_run
    known = [each for each in read if each.name == source.name] + read[:1] * has_taught
    earlier = [*map(EarlierChoices.of, known[:1])]
    if weights and weights.lesson and weights.lesson.choices and (weights.handed_in or not is_sample):
        earlier.insert(0 if weights.handed_in and old.source not in known else 1, weights.lesson.choices)
    return next(filter(None, (each.applied_to(source) for each in earlier)), source)


def with_data(old: Setup, loaded: LoadedData, template: Template | None, device: str) -> Setup:
    """Until the layers are edited they follow the data, and so does each setting. A `template` replaces both."""
    weights = old.weights
    if weights and old.trained and not template:
        if loaded.is_like(old.loaded):
            return replace(old, loaded=loaded, weights=replace(weights, scores=None))
        # A model that was handed in is there to be trained on.
        if weights.handed_in:
            journal = weights.journal
            if weights.origin.kind == "checkpoint":
                journal = journal.doubting("its data was chosen again after the run was restored")
            weights = replace(weights, journal=journal, scores=None)
            stays = _given_shape(old.untrained(None, loaded=loaded, weights=weights).checked())
            if not stays.faults.mismatch or old.design.is_graph or old.design.step:
                return stays
    # Weights that were trained here may have seen the new test rows.
    legacy = None if template else old.legacy
    heritage = legacy and legacy.only(legacy.donor.imported.__contains__)
    return _fitted_to(old, old.untrained(heritage, loaded=loaded), template).built(device)


def with_positive(old: Setup, label: Label, device: str) -> Setup:
    """Scores another class. The rows stay as they are, and so do the trained weights."""
    if old.source is None:
        raise StateError("Choose data first.")
    loaded, weights = LoadedData.of(old.source.replace(positive=label)), old.weights
    if weights and weights.handed_in:
        new = with_data(old, loaded, None, device)
    else:
        new = old.untrained(old.legacy, loaded=loaded).built(device)
    if (weights := new.weights) is None:
        return new
    if weights.lesson and weights.lesson.fingerprint == old.loaded.fingerprint:
        weights = replace(weights, lesson=weights.lesson._replace(fingerprint=loaded.fingerprint))
    if _WATCHING_A_CLASS.search("".join(weights.journal.statements)):
        why = "an earlier run watched the score of another class"
        weights = replace(weights, journal=weights.journal.doubting(why))
    return replace(new, weights=weights)


def with_layers(old: Setup, tree: Tree, device: str) -> Setup:
    """With a new model, which keeps the trained weights that still fit."""
    design, loaded, legacy = old.design.with_tree(tree), old.loaded, old.legacy
    heritage = legacy and legacy._replace(origins=tree.made()[1])
    if tree.links and loaded.source and (source := suited_to(loaded.source, design.ports)) is not loaded.source:
        loaded = LoadedData.of(source)  # its inputs or its outputs have changed
        if heritage and not (isinstance(old.rows, NamedArrays) and isinstance(source, NamedSource)):
            heritage = heritage.only(heritage.donor.imported.__contains__)  # the rows are split and scaled anew
    new = old.untrained(heritage, design=design, loaded=loaded).built(device)
    return new if new.obstacle else replace(new, design=replace(design.following(new.rows), ends_in_output=True))


def with_model(old: Setup, model: nk.Model, origin: Origin, journal: Journal, lesson: Lesson | None = None) -> Setup:
    """It is trained in place, with its own settings, on the present data as it has learned from it."""
    design, loaded = Design.of(model), old.loaded
    if source := loaded.source:
        is_taught = lesson and lesson.choices and lesson.fingerprint != loaded.fingerprint
        taught = lesson.choices.applied_to(source) if lesson and lesson.choices and is_taught else None
        source = suited_to(taught or source, design.ports)
        loaded = loaded if source is loaded.source else LoadedData.of(source)
    options, optimizer = old.settings.options.taken_from(model)
    settings = replace(old.settings, options=options, optimizer=optimizer or old.settings.optimizer)
    weights = _handed_in(Weights(model, None, origin, journal, lesson=lesson))
    new = old.untrained(None, loaded=loaded, design=design, settings=settings, weights=weights).checked()
    if new.faults.mismatch and loaded.sample:  # which only happened to be on the screen
        return replace(new, loaded=LoadedData()).checked()
    return _given_shape(new)


def with_restored(setup: Setup, model: nk.Model, journal: Journal, lesson: Lesson | None) -> Setup:
    """With a model that the screen has trained on it, and whose settings it has already."""
    return replace(with_model(setup, model, Origin("checkpoint"), journal, lesson), settings=setup.settings)


def with_changed_weights(old: Setup) -> Setup:
    """After a cell has trained the model, or set its weights or its threshold."""
    assert old.weights
    if old.weights.numbers and old.weights.numbers.have_weights_of(old.weights.model):
        return with_threshold(old, old.weights.model.decision_threshold)
    weights, numbers = old.weights, Numbers.of(old.weights.model)
    changed = replace(
        weights,
        numbers=numbers,
        origin=Origin("cell"),
        journal=weights.journal.doubting(CHANGED_ELSEWHERE),
        imported=weights.still_imported(numbers),
        outcome=None,
        scores=None,
    )
    changed = _handed_in(changed) if weights.handed_in else changed
    design = replace(old.design, in_code=Design.of(weights.model).in_code)
    return replace(old, design=design, heritage=None, weights=changed, shows_online=False).checked()


def with_threshold(old: Setup, threshold: float | None) -> Setup:
    """It is set in the model itself. The weights stay, and are scored again."""
    if (weights := old.weights) is None:
        raise StateError("Train the network first.")
    weights.model.decision_threshold = threshold
    journal = weights.journal.caught_up(weights.model)._then(f"model.decision_threshold = {threshold!r}")
    return replace(old, weights=replace(weights, numbers=Numbers.of(weights.model), journal=journal, scores=None))


def _handed_in(weights: Weights) -> Weights:
    model = weights.model
    names = frozenset(each.name for each in model._built.network.sites) if model._built else frozenset[str]()
    return replace(weights, numbers=Numbers.of(model), handed_in=True, imported=names)


def _given_shape(setup: Setup) -> Setup:
    """A stack that came without an input shape gets its weights from the first data that suits it."""
    weights = setup.weights
    if weights is None or weights.model._built or setup.data is None or setup.obstacle:
        return setup
    shape = weights.model._suited(setup.data).input_shape
    weights.model._adopt(weights.model._state_for(shape))
    weights = _handed_in(replace(weights, journal=Journal.of_given(weights.model)))
    return replace(setup, design=setup.design.suited_to(setup.data)[0], weights=weights)


def _fitted_to(old: Setup, new: Setup, template: Template | None) -> Setup:
    """With the template for its data."""
    design, data, sample = Design() if template else old.design, new.data, new.loaded.sample
    if data is None or not (template or design.template or not design.edited):
        return replace(new, design=design)
    usual, earlier = template_for(data, sample), old.design.template
    is_alike = old.data and template_for(old.data, old.loaded.sample) is usual  # so that a chosen one stays
    chosen = template or (earlier if is_alike and earlier and earlier.fits(data, sample) else usual)
    recipe = chosen.recipe(data)
    settings = new.settings.suggesting(*RunOptions.of(recipe), insist=bool(template))
    design = replace(design, template=chosen)
    return replace(new, settings=settings, design=design if design.edited else _following(design, recipe))


def _following(design: Design, recipe: Recipe) -> Design:
    """A recipe with a step of its own also says what the model takes."""
    in_code = {"step": recipe.options["step"]} if "step" in recipe.options else {}
    inputs = (InputSpec(recipe.input_shape),) if recipe.input_shape else ()
    architecture = replace(design.architecture, inputs=inputs)
    return replace(design, architecture=architecture, in_code=in_code).with_layers(recipe.layers)
