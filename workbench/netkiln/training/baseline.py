"""The scores of answering without a model, which a model has to beat."""

import numpy as np

from netkiln.data.dataset import Dataset


def baseline_scores(data: Dataset, part: str) -> dict[str, float]:
    """On that part: the training part's commonest class, or its mean."""
    seen, actual = np.asarray(data.train.y), np.asarray(getattr(data, part).y)
    if data.task == "classes":
        return {"baseline_accuracy": float(np.mean(actual == np.bincount(seen).argmax()))}
    decode = data.preprocessing.decode_numbers
    errors = decode(actual) - decode(seen.mean(axis=0, dtype=float, keepdims=True))
    return {"baseline_rmse": float(np.sqrt(np.mean(errors**2))), "baseline_mae": float(np.mean(np.abs(errors)))}
