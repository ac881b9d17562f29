"""The head of a report: the scores beside the rivals', and whether they differ by more than chance."""

import math

import numpy as np
import pandas as pd

from netkiln.data.report import count, short
from netkiln.data.time_series.simple_forecasts import METHODS
from netkiln.drawing.blocks import Listing, Prose, Section
from netkiln.drawing.charts import figures
from netkiln.evaluation.findings import Findings, Rival
from netkiln.evaluation.scores import scores_of
from netkiln.evaluation.uncertainty import CHANCE, Estimate, p_value
from netkiln.training.hit_rates import scope_after, scope_of
from netkiln.training.metrics import label_of

_PERCENTAGES = ("accuracy", "precision", "recall", "f1")
_FEW_UNITS, _RARE = 30, 0.1


def shown(score: str, value: float) -> str:
    if math.isnan(value):
        return "–"
    if score in _PERCENTAGES:  # one mistake among thousands must not round to none
        return f"{value:.1%}" if not 0.999 < value < 1 else f"{math.floor(value * 1e4) / 1e4:.2%}"
    return (
        f"{round(value, 3) + 0:.3f}" if score in ("auc", "average_precision", "r2") and value > -100 else figures(value)
    )


def interval(score: str, found: Estimate) -> str:
    return "–" if math.isnan(found.low) else f"{shown(score, found.low)} to {shown(score, found.high)}"


def score_table(findings: Findings) -> pd.DataFrame:
    """A p-value is only given for a score that is a sum over the rows."""
    model, units = findings.model, findings.units
    others = findings.known.scored, findings.own_metrics, getattr(findings.known, "horizon", 0) or 1
    scores, losses = scores_of(model, units, *others), model.losses()
    table = pd.DataFrame([*scores.values()], pd.Index([*scores], name="score"), ["model", "low", "high"])
    for name, rival in findings.rivals.items():
        table[name] = [each.value for each in scores_of(rival.answers, None, *others).values()]
    for name, rival in findings.rivals.items():
        theirs = rival.answers.losses()
        table[f"p_{name}"] = pd.Series({x: p_value(losses[x] - theirs[x], units) for x in losses})
    return table


def score_section(findings: Findings, table: pd.DataFrame) -> Section:
    rivals, scope = findings.rivals, scope_of(findings.known)
    rows = [
        [
            label_of(name) + scope_after(name, scope),
            shown(name, row["model"]),
            interval(name, Estimate(*row[["model", "low", "high"]])),
            *(shown(name, row[rival]) for rival in rivals),
        ]
        for name, row in table.iterrows()
    ]
    header = ["", "Model", "95% interval", *(each.heading for each in rivals.values())]
    sentences = [*(_verdict(findings, table, *each) for each in _compared(rivals, table).items()), *_cautions(findings)]
    return Section("Scores", [Listing(header, rows), *map(Prose, sentences), Prose(_method(findings), "quiet")])


def _compared(rivals: dict[str, Rival], table: pd.DataFrame) -> dict[str, Rival]:
    """A forecast is held against the best of the simple methods alone, since beating a worse one says nothing."""
    if not (simple := [name for name in rivals if name in METHODS]):
        return rivals
    best = min(simple, key=lambda name: table.loc["rmse", name])
    return {best: rivals[best]._replace(words=f"the best baseline, {rivals[best].words}"), "linear": rivals["linear"]}


def _verdict(findings: Findings, table: pd.DataFrame, column: str, rival: Rival) -> str:
    def clause(score: str) -> tuple[str, str]:
        own, theirs, p = table.loc[score, ["model", column, f"p_{column}"]]
        figures = f"{shown(score, own)} against {shown(score, theirs)}"
        if own == theirs:
            return "the same", shown(score, own)
        side = "better" if (own > theirs) == (score == "accuracy") else "worse"
        chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}" if p < 0.995 else "p = 1"
        verdict = f"{side} by more than chance" if p < CHANCE else f"{side}, but that could be chance"
        return verdict, f"{figures}, {chance}"

    if not findings.known.classes:
        return "Compared with {}, the model's RMSE is {} ({}).".format(rival.words, *clause("rmse"))
    words = "Compared with {}, the model's accuracy is {} ({}). Its probabilities are {} (log loss {})."
    return words.format(rival.words, *clause("accuracy"), *clause("log_loss"))


def _cautions(findings: Findings) -> list[str]:
    known, units, found = findings.known, findings.units, []
    if (units.kind != "stretch" and len(units) < _FEW_UNITS) or len(findings.rows) < _FEW_UNITS:
        few = count(len(units), "group") if units.kind == "group" else count(len(findings.rows), "row")
        found.append(f"With only {few} to judge by, these scores are rough. Cross-validation uses many more.")
    if getattr(known, "id", "") and "last_value" in findings.rivals:
        found.append("The largest series weigh most in these scores. model.backtest scores every series alike.")
    if not known.classes and known.outputs > (getattr(known, "horizon", 0) or 1):
        found.append("The target with the largest errors weighs most in RMSE and MAE. Residuals has each one's own.")
    if len(known.classes) == 2 and (sizes := np.bincount(findings.actual, minlength=2)).min() < _RARE * sizes.sum():
        rare = short(known.classes[sizes.argmin()])
        found.append(f"With {rare} in {sizes.min():,} of {sizes.sum():,} rows, accuracy says little about finding it.")
        if sizes.argmin() != known.scored:
            found[-1] += f" Make {rare} the positive class to score that."
    if len(known.output_shape) > 1:
        found.append("Only the last character of each window is judged here, while evaluate scores every step.")
    if (threshold := findings.kept.threshold) is not None:
        label = short(known.classes[findings.deciding.scored])
        found.append(
            f"The model answers {label} from a probability of {threshold:g}, and so does the linear model here."
        )
    return found


def _method(findings: Findings) -> str:
    units, total = findings.units, len(getattr(findings.data, findings.part))
    drawn = {
        "row": "",
        "group": f" Rows of one group are alike, so each of the {len(units):,} groups is taken as a whole.",
        "stretch": f" Neighbouring rows are alike, so they are taken in {len(units):,} unbroken stretches.",
    }[units.kind]
    sample = f" They are of {len(findings.rows):,} of the {total:,} rows, drawn at random." * (
        len(findings.rows) < total
    )
    return (
        "An interval is where these weights' score would probably lie on many more such rows."
        f"{drawn}{sample} p is how often two equally good models would differ this much. {findings.linear_words}"
    )
