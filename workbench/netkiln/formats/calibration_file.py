"""A model's threshold and its answers to held-out rows, in a model file: the group `calibration`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Preprocessing
from netkiln.evaluation.forecast_intervals import Misses
from netkiln.evaluation.held_out import Calibration, HeldOut, has_threshold
from netkiln.evaluation.thresholds import THRESHOLD
from netkiln.formats import hdf5
from netkiln.options import Option

_CHECKSUM = Option("checksum", "integer", optional=True, minimum=0, below=2**32)
_COUNTS = Option("support", "integer", minimum=1, below=2**32), Option("season", "integer", minimum=1, maximum=10**6)
_TICK, _HASH = Option("seen", "number"), Option("sampled", "integer")


def arrays(kept: Calibration) -> dict[str, NDArray[Any]]:
    held = kept.held_out
    if kept.threshold is None and held is None and kept.learned is None and not kept.seen and not kept.sampled:
        return {}
    described: dict[str, Any] = {"weights": kept.weights, "threshold": kept.threshold, "learned": kept.learned}
    described |= {"held_out": held and held.part} | ({"seen": kept.seen} if kept.seen else {})
    described |= {"sampled": kept.sampled} if kept.sampled else {}
    found = {}
    if misses := kept.misses:
        described |= {"support": misses.support, "season": misses.season}
        found["calibration/ratios"] = misses.ratios
    found["calibration/description"] = hdf5.text(described)
    return found | ({"calibration/values": held.values, "calibration/labels": held.labels} if held else {})


def read(file: hdf5.Reader, preprocessing: Preprocessing | None) -> Calibration:
    if file.find("calibration") is None:
        return Calibration()
    described, owner = file.json("calibration/description"), "Its calibration"
    weights, learned, part = (_CHECKSUM.check(described[name], owner) for name in ("weights", "learned", "held_out"))
    threshold, held = THRESHOLD.check(described["threshold"], owner), None
    if (part is not None and not preprocessing) or (threshold and not (preprocessing and has_threshold(preprocessing))):
        raise file.damaged("its calibration does not fit its preprocessing.")
    if part is not None and preprocessing:
        rows = len(file.dataset("calibration/values", "f"))
        values = file.dataset("calibration/values", "f", (rows, preprocessing.outputs))[()]
        labels = file.dataset("calibration/labels", "i", (rows * bool(preprocessing.classes),))[()]
        if not np.isin(labels, (0, 1)).all():
            raise file.damaged("a held-out row has an unknown class.")
        held = HeldOut(
            part, values.astype(np.float32), labels.astype(np.int32), _misses(file, described, preprocessing)
        )
    seen = {key: tuple(_TICK.check(x, owner) for x in pair) for key, pair in dict(described.get("seen", {})).items()}
    if any(len(pair) != 2 for pair in seen.values()):
        raise file.damaged("it does not say how far into a series it has learned.")
    sampled = tuple(_HASH.check(each, owner) for each in described.get("sampled", ()))
    return Calibration(weights or 0, threshold, held, learned, seen, sampled)


def _misses(file: hdf5.Reader, described: dict[str, Any], preprocessing: Preprocessing) -> Misses | None:
    if "support" not in described:
        return None
    shape = file.dataset("calibration/ratios", "f").shape
    ratios = file.dataset("calibration/ratios", "f", (*(*shape, 0, 0)[:2], preprocessing.outputs))[()]
    if not ratios.size or (ratios < 0).any():
        raise file.damaged("the errors of its forecasts are missing or negative.")
    return Misses(ratios.astype(np.float32), *(each.check(described[each.name], "Its calibration") for each in _COUNTS))
