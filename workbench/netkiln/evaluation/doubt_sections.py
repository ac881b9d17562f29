"""What a report says of the worst mistakes, and of leaks."""

from typing import Any

import numpy as np
import pandas as pd

from netkiln.data.report import count, quoted, short
from netkiln.drawing.blocks import Block, Figure, Figures, Listing, Prose, Section
from netkiln.drawing.charts import figures
from netkiln.drawing.images import is_picture, thumbnail
from netkiln.evaluation import leaks
from netkiln.evaluation.class_sections import class_name
from netkiln.evaluation.findings import Findings
from netkiln.evaluation.row_words import rows_in_words
from netkiln.evaluation.score_section import shown
from netkiln.evaluation.seen_rows import row_hashes

MOST_KEPT, MOST_SHOWN, _SIDE, _NOTABLE, _DISAGREEING = 100, 10, 128, 0.01, 0.3


def mistake_table(findings: Findings) -> pd.DataFrame:
    """Wrong answers that gave the actual class the least; or each row's largest error, in the target's own spread."""
    (actual, predicted, chosen), known = findings.model, findings.known
    columns: dict[str, Any]
    if chosen is not None:
        wrong = np.flatnonzero(chosen != actual)
        worst = wrong[np.argsort(predicted[wrong, actual[wrong]], kind="stable")[:MOST_KEPT]]
        columns = {x: [known.classes[i] for i in y[worst]] for x, y in (("actual", actual), ("predicted", chosen))}
        columns["probability"] = predicted[worst, chosen[worst]].astype(float)
    else:
        spread = np.diff(known.decode_numbers(np.repeat([[0.0], [1.0]], known.outputs, 1)), axis=0)
        sizes = np.nan_to_num(np.abs(actual - predicted) / spread)
        worst = np.argsort(-sizes.max(1), kind="stable")[: min(MOST_KEPT, np.count_nonzero(sizes.any(1)))]
        cells = worst, sizes[worst].argmax(1)
        columns = {"target": [known.target_names[i] for i in cells[1]]} if known.outputs > 1 else {}
        columns |= {"actual": actual[cells], "predicted": predicted[cells], "residual": (actual - predicted)[cells]}
    places = findings.rows[worst]
    columns["row"] = rows_in_words(findings.data, findings.part, places.tolist())
    return pd.DataFrame(columns, pd.Index(places, name="place"))


def mistake_section(findings: Findings, table: pd.DataFrame) -> Section:
    if not len(table := table.head(MOST_SHOWN)):
        return Section("Worst mistakes", [Prose(f"It makes none on these {count(len(findings.rows), 'row')}.")])
    forms: dict[str, Any] = {"target": str, "row": str, "probability": lambda x: shown("recall", x)}
    usual = class_name if findings.known.classes else figures
    cells = {name: [*map(forms.get(name, usual), table[name])] for name in table}
    words = [i for i, name in enumerate(table) if forms.get(name, usual) in (str, class_name)]
    blocks: list[Block] = [Listing([name.capitalize() for name in cells], [*zip(*cells.values(), strict=True)], words)]
    if is_picture((x := getattr(findings.data, findings.part).x).shape[1:]):
        captions = (f"{a}, predicted {b}" for a, b in zip(cells["actual"], cells["predicted"], strict=True))
        pictures = (thumbnail(np.asarray(x[place]), side=_SIDE) for place in table.index)
        blocks.insert(0, Figures([Figure(*each, _SIDE * 2 // 3) for each in zip(captions, pictures, strict=True)]))
    note = "A fault in the data, such as a wrong label, often shows up here."
    note += " A row's time is that of the last step that the model saw." * ("last_value" in findings.rivals)
    return Section("Worst mistakes", [*blocks, Prose(note, "quiet")])


def leak_findings(findings: Findings) -> tuple[list[str], list[str]]:
    """The warnings, and the sentences on what else was looked at."""
    data, part, warnings, notes = findings.data, findings.part, list[str](), list[str]()
    hashes = {name: row_hashes(getattr(data, name)) for name in ("train", "validation", "test")}
    pairs = {"test": ("train", "validation"), "validation": ("train",)}
    for later, earlier in pairs.items():
        if not hashes[later].size or (later, part) == ("test", "validation"):
            continue
        seen = np.hstack([hashes[name] for name in earlier])
        alike, equal = map(leaks.times_in, seen, hashes[later])
        if not (repeated := equal > 0).any():
            continue
        # Copies agree on the target, while different cases that only look alike often do not.
        disagree = np.mean((alike > equal)[alike > 0]) > _DISAGREEING
        where = "training or validation" if later == "test" and len(data.validation) else "training"
        rows, verb = count(len(repeated), f"{later} row"), "occurs" if repeated.sum() == 1 else "occur"
        words = f"Of the {rows}, {repeated.sum():,} also {verb} among the {where} rows."
        if findings.units.kind == "stretch":
            notes.append(f"{words} The parts follow each other in time, so the data repeats itself.")
        elif repeated.sum() == 1:
            notes.append(f"{words} That may be a coincidence.")
        elif repeated.mean() < _NOTABLE:
            notes.append(f"{words} That is too few to matter.")
        elif disagree or repeated.mean() < 3 * leaks.repeats_by_chance(data, getattr(data, later), seen.shape[1]):
            notes.append(f"{words} Their values are so common that different cases can be expected to look alike.")
        elif not warnings:
            rest = _without(findings, alike[findings.rows] == 0) if later == part else ""
            warnings.append(f"{words} The model may know them by heart.{rest} Remove copies before the data is split.")
    if not warnings and not notes:
        notes.append("No row occurs in more than one part.")
    telling = leaks.giveaways(data, hashes["train"][1])
    for target in dict.fromkeys(each.target for each in telling or ()):
        columns = [each.column for each in telling or () if each.target == target]
        inputs, them = (
            (f"The input {short(columns[0])}", "it")
            if len(columns) == 1
            else (f"Each of the inputs {quoted(columns)}", "them")
        )
        warnings.append(
            f"{inputs} alone gives {short(target)} away almost perfectly. Unless it is known before the target is, "
            f"leave {them} out and train again."
        )
    notes += ["No single input gives the target away."] * (telling == [])
    return warnings, notes


def _without(findings: Findings, others: Any) -> str:
    if not others.any():
        return ""
    name = "accuracy" if findings.known.classes else "rmse"
    total = findings.model.losses()[name][others].sum() / np.count_nonzero(~np.isnan(findings.actual[others]))
    score = f"accuracy is {shown(name, 1 - total)}" if findings.known.classes else f"RMSE is {figures(total**0.5)}"
    return f" On the other rows, its {score}."
