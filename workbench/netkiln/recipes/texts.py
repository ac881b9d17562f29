"""`nk.auto` for a table with free text: a pretrained sentence encoder, or a bag of words where that does better."""

import math
import unicodedata
from collections import Counter
from typing import Any

from netkiln.data import Dataset
from netkiln.data.encoding.bag import words_of
from netkiln.data.encoding.free_text import texts_in
from netkiln.data.report import quoted
from netkiln.data.tables.bag_layer import BagOfWords
from netkiln.errors import TooLargeError
from netkiln.layers import Layer
from netkiln.layers.ensemble import Ensemble
from netkiln.layers.pretrained import suited
from netkiln.model.model import Model
from netkiln.pretrained.base import Base
from netkiln.pretrained.shortlist import SHORTLIST, Listed
from netkiln.recipes import tables
from netkiln.recipes.recipe import Recipe
from netkiln.recipes.starters import output_layer
from netkiln.recipes.trainer import Trainer
from netkiln.training.optimizers import Adam
from netkiln.training.schedules import CosineDecay

_SURVEYED_ROWS, _CHARACTERS_A_TOKEN, _USUAL_CUT = 500, 4, 256
_MOST_TOKENS = 1_500_000  # that an encoder reads, at an effort of 1
_CLEAR_GAIN = 0.95  # of the validation loss. A small validation part favours either by chance.
_NAMES_SHARE = 0.9  # titles have fewer capitals, for their small words
_TUNING_EFFORT, _TUNED_BLOCKS, _TUNING_RATE = 2, 4, 0.003
_ENGLISH = "the and is of to it for with this was not that you my have are"
# The commonest words of other languages in Latin letters, less those that are English too.
_FOREIGN = (
    "de la el en que y los es le les et un une est pas der das und ist nicht ich il di che non het een niet ik "
    "não um uma yang tidak bir ve bu och är og er det nie się jest je se și ja ei và không"
)


def suits(data: Dataset) -> bool:
    from netkiln.data.tables.texts import text_columns

    return bool(text_columns(data))


def procedure(data: Dataset, trainer: Trainer) -> Model:
    from netkiln.data.tables.texts import text_columns

    names = text_columns(data)
    is_asked_for = any(each.name in names for each in getattr(data.preprocessing, "inputs", ()))
    try:
        recipe = _linear("Bag of words", BagOfWords(), data, trainer)
    except TooLargeError:
        if is_asked_for:
            raise
        trainer.say(
            f"The text in {quoted(names)} is left out, as it would not fit in memory. Load it with on_disk=True."
        )
        return tables.procedure(data, trainer)
    if found := _encoder(data, names, trainer, is_asked_for):
        listed, base = found
        trainer.say(
            f"The text in {quoted(names)} is turned into features by {listed.title} ({listed.name}, {listed.licence}), "
            f"a pretrained network that {listed.about}."
        )
        bag, recipe = recipe, _linear(listed.title, base, data, trainer)
    else:
        trainer.say(f"The text in {quoted(names)} becomes a bag of words: a feature for each common word and subword.")
    if not len(data.validation):  # so nothing can be compared
        ensemble = _ensemble(recipe, names, trainer)
        return trainer.fit(ensemble.replace(epochs=recipe.epochs, patience=None) if ensemble else recipe)
    model = trainer.fit(recipe)
    model = _better(model, bag, "A plain bag of words", trainer, _CLEAR_GAIN) if found else model
    if ensemble := _ensemble(trainer.recipe_of(model), names, trainer):
        model = _better(model, ensemble, "An ensemble of small networks over the text and the other columns", trainer)
        if not is_asked_for:
            model = _better(model, tables.table_recipe(data, trainer.effort), "Leaving the text out", trainer)
    reader = trainer.recipe_of(model).layers[0]
    if isinstance(reader, Base) and trainer.effort >= _TUNING_EFFORT and (tuned := _tuned(model, trainer)) is not model:
        trainer.say("At the end it goes on for an epoch, to learn from the validation rows too.")
        last = trainer.recipe_of(tuned).replace(optimizer=Adam(_TUNING_RATE / 6), epochs=1)
        return trainer.finish(last, tuned, afresh=False)
    if isinstance((recipe := trainer.recipe_of(model)).layers[-1], Ensemble):
        return tables.finished(model, trainer)
    trainer.say("The one layer that learns is then trained again, on the training and the validation rows together.")
    return trainer.finish(recipe.replace(epochs=trainer.best_epoch(model)), model)


def _encoder(data: Dataset, names: list[str], trainer: Trainer, is_asked_for: bool) -> tuple[Listed, Base] | None:
    """None if it is not to be used, after saying why."""
    surveyed = data.train.raw[:: len(data.train) // _SURVEYED_ROWS + 1]
    texts = [text for name in names for text in texts_in(surveyed[name])]
    tokens = sum(min(len(each) / _CHARACTERS_A_TOKEN + 2, _USUAL_CUT) for each in texts) / len(surveyed)
    needed = tokens * (len(data.train) + len(data.validation)) / _MOST_TOKENS
    if not trainer.pretrained:
        trainer.say("It may not use a pretrained network, so it trains from scratch.")
    elif not is_asked_for and _are_names(texts):
        trainer.say(
            f"The text in {quoted(names)} looks like names, so no pretrained network is fetched for it. To try one, "
            f"load the table with kinds={{{names[0]!r}: 'text'}}."
        )
    elif needed > max(trainer.effort, 0.1):
        trainer.say(f"A pretrained network is slow on so much text. With an effort of {math.ceil(needed)} it uses one.")
    elif base := trainer.base((listed := _encoder_for(texts)).name):
        return listed, base
    return None


def _are_names(texts: list[str]) -> bool:
    """Whether nearly every word has a capital, as in people's names and addresses. Shouting does not count."""
    words = [word for text in texts for word in text[:1000].split() if word[0].isalpha()]
    return sum(word[0].isupper() and not word[1:].isupper() for word in words) > _NAMES_SHARE * len(words)


def _encoder_for(texts: list[str]) -> Listed:
    """The English one is a fifth of the other's size, and is also right for names and codes."""
    words = Counter(word for text in texts for word in words_of(text[:1000]) if word[0].isalpha())
    english, foreign = (sum(words[word] for word in each.split()) for each in (_ENGLISH, _FOREIGN))
    foreign += sum(count for word, count in words.items() if "LATIN" not in unicodedata.name(word[0], ""))
    is_foreign = foreign > max(english / 2, words.total() / 25)
    return [each for each in SHORTLIST if each.takes == "text"][is_foreign]


def _linear(name: str, reader: Layer, data: Dataset, trainer: Trainer) -> Recipe:
    (reader,), data = suited([reader], data)
    batch = min(max(len(data.train) // 200, 32), 256)
    # With so large an epsilon, a rare word takes small steps, and is not learned by heart.
    optimizer = Adam(0.02 if getattr(reader, "unit_length", True) else 0.005, epsilon=0.003 * 32 / batch)
    layers = [reader, output_layer(data).replace(kernel_initializer="zeros")]
    recipe = Recipe(name=name, data=data, layers=layers, optimizer=optimizer, batch_size=batch)
    epochs = max(round((80 if len(data.validation) else 20) * trainer.effort), 1)
    return recipe.replace(epochs=epochs, patience=8 if len(data.validation) else None)


def _ensemble(linear: Recipe, names: list[str], trainer: Trainer) -> Recipe | None:
    """The tables' recipe after the same reader of the texts; or None if there are no other columns."""
    recipe = tables.table_recipe(linear.data, trainer.effort, first=linear.layers[:1])
    return recipe if len(getattr(recipe.data.preprocessing, "columns", ())) > len(names) else None


def _loss(model: Model, trainer: Trainer) -> float:
    return model.history["val_loss"][trainer.best_epoch(model) - 1]


def _better(
    model: Model, rival: Recipe, what: str, trainer: Trainer, gain: float = 1, start: Model | None = None
) -> Model:
    """The model, or else one that is trained by the `rival` recipe, from `start` on if that is given."""
    if not len(rival.data.validation):
        return model
    other = trainer.fit(rival, start)
    before, after = _loss(model, trainer), _loss(other, trainer)
    is_better = after < gain * before
    verdict = "so it is used" if is_better else "so it is not used"
    if after < before and not is_better:
        verdict = f"which is less than {1 - gain:.0%} better, {verdict}"
    trainer.say(f"{what} was tried too. Its validation loss is {after:.3g} against {before:.3g}, {verdict}.")
    return other if is_better else model


def _tuned(model: Model, trainer: Trainer) -> Model:
    """The model with its base's last blocks trained too, if that is better."""
    frozen = trainer.recipe_of(model)
    base: Any = frozen.layers[0].replace()
    base.unfreeze(blocks := min(_TUNED_BLOCKS, len(base._block_starts) - 1))
    recipe = frozen.replace(name=f"{frozen.name}, fine-tuned", layers=[base, *frozen.layers[1:]], batch_size=16)
    steps = (epochs := math.ceil(1.5 * trainer.effort)) * recipe.steps_per_epoch
    rate = CosineDecay(_TUNING_RATE, steps - steps // 10, warmup_steps=steps // 10, alpha=0.05)
    recipe = recipe.replace(optimizer=Adam(rate), epochs=epochs, patience=2)
    start = recipe._new_model(trainer.seed, trainer.device)
    start.inherit(model)
    return _better(model, recipe, f"Unfreezing the last {blocks} blocks", trainer, start=start)
