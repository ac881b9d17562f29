"""`model.explain(rows)`: the reasons for single predictions, by column, by step, by word or by place in a picture."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netkiln.data.texts.dataset import TextPreprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.errors import DataError, OptionError, warn
from netkiln.explanations.answers import Answers
from netkiln.explanations.background import Background, stand_ins
from netkiln.explanations.cases import Cases
from netkiln.explanations.maps import picture_maps
from netkiln.explanations.players import (
    Players,
    kinds_of,
    one_row,
    resized,
    spans_of,
    step_axis,
    stretched,
    timed_input,
    window_sizes,
)
from netkiln.explanations.results import Reasons
from netkiln.explanations.shapley import background_rows, shapley_values
from netkiln.explanations.words import text_columns, word_shares
from netkiln.running.inputs import Inputs

# A row gets the same work whatever other rows come with it, and so the same reasons.
_ROW_WORK, _PREDICTIONS, _LEAST_PREDICTIONS, _BACKGROUND = 2**35, 32_768, 256, 1024
_SPANS, _STEP_PREDICTIONS, _WORD_PREDICTIONS = 100, 8192, 1024
_WORK, _MOST_ROWS, _LEAST_ROWS, _NUMBERS, _CHUNK = 2**40, 1000, 10, 2**25, 2**21


def reasons_for(answers: Answers, given: Cases, background: Background | None, layer: Any) -> Reasons:
    network, preprocessing = answers.state.network, answers.preprocessing
    if not len(given):
        raise DataError("There are no rows to explain.")
    kinds = kinds_of(network, preprocessing)
    if layer is not None and "picture" not in kinds:
        raise OptionError("layer chooses where Grad-CAM looks, but this model takes no pictures. Leave it out.")
    columns = given.columns(network, kinds)
    given = _few(
        answers, given, 4 if kinds == ["picture"] else _predictions(answers, given.inputs, len(columns), kinds)
    )
    rows, labels, predicted = given.inputs, given.labels(), answers(given.inputs)
    places = answers.explained(predicted, likeliest=kinds == ["picture"])
    predictions = pd.DataFrame(
        {"explained": [*map(answers.title, places)], "prediction": predicted[np.arange(len(rows)), places]}, labels
    )
    found, notes = dict[str, Any](), []
    if "picture" in kinds:
        found["pictures"] = rows.parts[picture := kinds.index("picture")].values
        found["saliency"], found["grad_cam"], name = picture_maps(answers, rows, picture, places, layer)
        notes += ["Saliency marks the pixels where a small change would move the answer most."]
        notes += [f"Grad-CAM marks where the layer {name} finds evidence for it."] * bool(name)
    if kinds != ["picture"]:
        advice = "" if background else " For real rows, pass background=data."
        advice = (
            " The targets are scaled to the size of each row's own." * (window_sizes(preprocessing, rows) is not None)
            + advice
        )
        background = background or stand_ins(preprocessing, rows)
        found["_against"] = background.against
        notes += [
            f"The contributions add up to the difference from the average, which is for {background.about}.{advice}"
        ]
        each = (_shares(answers, one_row(rows, i), place, columns, kinds, background) for i, place in enumerate(places))
        by_column, predictions["average"], by_step = zip(*each, strict=True)
        found["contributions"] = pd.DataFrame(np.array(by_column), labels, pd.Index(columns.names, name="column"))
        found["values"] = values.set_axis(labels) if (values := given.values(columns)).size else None
        if timed_input(kinds) is not None:
            unit, steps = step_axis(preprocessing, max(map(len, by_step)))
            filled = [np.pad(each, (0, len(steps) - len(each)), constant_values=np.nan) for each in by_step]
            found["steps"] = pd.DataFrame(filled, labels, pd.Index(steps, name=unit))
        words = _words(answers, given, places, values, by_step)
        found["words"] = pd.DataFrame(words, columns=["row", "column", "word", "contribution"]) if words else None
    return Reasons(predictions, **found, notes=notes)


def _predictions(answers: Answers, rows: Inputs, players: int, kinds: list[str]) -> int:
    """That the reasons for one row may take."""
    wanted = max(_PREDICTIONS if timed_input(kinds) is None else _STEP_PREDICTIONS, 64 * players)
    return max(min(wanted, answers.affordable(rows, _ROW_WORK)), _LEAST_PREDICTIONS)


def _few(answers: Answers, given: Cases, predictions: int) -> Cases:
    """As many as can be explained in about a minute."""
    most = min(answers.affordable(given.inputs, _WORK) // predictions, _NUMBERS // given.inputs.row_numbers)
    count, is_series = int(np.clip(most, _LEAST_ROWS, _MOST_ROWS)), isinstance(given.preprocessing, SeriesPreprocessing)
    if len(given) > count:
        warn(
            f"Only the {'last' if is_series else 'first'} {count:,} of {len(given):,} rows are explained. Pass the "
            "others in further calls. For what matters overall, pass data from nk.data, or x and y."
        )
    return given.taken(np.arange(len(given))[slice(-count, None) if is_series else slice(count)])


def _shares(
    answers: Answers, row: Inputs, place: int, columns: Players, kinds: list[str], background: Background
) -> tuple[NDArray[Any], float, NDArray[Any]]:
    """Of each column, the average, and of each step. The steps of a span get equal parts of its share."""
    timed = timed_input(kinds)
    spans = None if timed is None else spans_of(row, timed, _SPANS)
    players = max(len(columns), len(spans or ()))
    predictions = _predictions(answers, row, players, kinds)
    others = background.draw(min(background_rows(players, predictions), _BACKGROUND), place)
    others = resized(answers.preprocessing, stretched(others, row), row)

    def shared(among: Players) -> tuple[NDArray[Any], float]:
        def game(kept: NDArray[np.bool_], numbers: NDArray[np.intp]) -> NDArray[Any]:
            return answers(among.mixed(kept, row, others.taken(numbers)))[:, place]

        return shapley_values(game, len(among), len(others), predictions, max(_CHUNK // row.row_numbers, 1))

    if spans is None or timed is None:
        return *shared(columns), np.zeros(0)
    owners = spans.owners[timed].ravel()
    return *shared(columns), (shared(spans)[0] / np.bincount(owners))[owners]


def _words(answers: Answers, given: Cases, places: Any, values: pd.DataFrame, by_step: Any) -> list[tuple[Any, ...]]:
    own, found = given.preprocessing, list[tuple[Any, ...]]()
    for i, place in enumerate(places):
        row = one_row(given.inputs, i)
        if isinstance(own, TextPreprocessing):
            pairs = zip(row.parts[0].values[0], by_step[i], strict=True)
            found += [(i, "text", own.classes[int(character)], share) for character, share in pairs]
        predictions = max(min(_WORD_PREDICTIONS, answers.affordable(row, _ROW_WORK)), _LEAST_PREDICTIONS)
        for column in text_columns(own):
            shares = word_shares(answers, row, place, column, values[column.name].iloc[i], predictions)
            found += [(i, column.name, *each) for each in shares]
    return found
