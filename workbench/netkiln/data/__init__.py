"""Data that is ready to train on: raw values go in, and predictions come out in the original units.

Each loader gives a `Dataset`. Use `table` to predict a column, `series` to forecast, `sequences` for recordings,
`text` for a text to continue, and `images`, `sounds` or `arrays` for those. `sample` has data to try things on.
"""

import importlib
from typing import TYPE_CHECKING, Any

from netkiln.data.dataset import Dataset
from netkiln.data.dataset import Part as Part
from netkiln.data.dataset import Preprocessing as Preprocessing
from netkiln.data.writing import write_csv as write_csv
from netkiln.keras_names import no_name

if TYPE_CHECKING:
    from netkiln.data import tasks
    from netkiln.data.audio.dataset import sounds
    from netkiln.data.autoencoding_dataset import autoencoding
    from netkiln.data.numeric.dataset import arrays
    from netkiln.data.pictures.dataset import images
    from netkiln.data.reading.raw_lines import first_lines
    from netkiln.data.reading.reader import read_table
    from netkiln.data.restore import preprocessing_from_config as preprocessing_from_config
    from netkiln.data.samples import SAMPLES as SAMPLES
    from netkiln.data.samples import sample
    from netkiln.data.tables.loader import table
    from netkiln.data.texts.dataset import text
    from netkiln.data.time_series.sequence_dataset import sequences
    from netkiln.data.time_series.series_dataset import series

__all__ = [
    "Dataset",
    "arrays",
    "autoencoding",
    "first_lines",
    "images",
    "read_table",
    "sample",
    "sequences",
    "series",
    "sounds",
    "table",
    "tasks",
    "text",
]

# A script that only predicts should not wait for these, some of which need pandas or Pillow.
_LAZY = {
    "SAMPLES": "samples",
    "arrays": "numeric.dataset",
    "autoencoding": "autoencoding_dataset",
    "first_lines": "reading.raw_lines",
    "images": "pictures.dataset",
    "preprocessing_from_config": "restore",
    "read_table": "reading.reader",
    "sample": "samples",
    "sequences": "time_series.sequence_dataset",
    "series": "time_series.series_dataset",
    "sounds": "audio.dataset",
    "table": "tables.loader",
    "text": "texts.dataset",
}


def __getattr__(name: str) -> Any:
    if name == "tasks":
        return importlib.import_module(f"{__name__}.tasks")
    if name not in _LAZY:
        raise no_name(__name__, name)
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
