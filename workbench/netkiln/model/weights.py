"""The methods of `Model` that read its weights, replace them, or write them to a file."""

import dataclasses
import importlib.util
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from netkiln.errors import FileError, NetkilnWarning, warn
from netkiln.evaluation import thresholds
from netkiln.keras_hints import check_suffix
from netkiln.model.paths import Path, checked_path, path_to_save, read
from netkiln.network.inheritance import Inherited, inherited
from netkiln.training.settings import Settings

if TYPE_CHECKING:
    from netkiln.formats.model_file import Contents
    from netkiln.model.model import Model


def get_weights(self: "Model") -> list[NDArray[Any]]:
    """A copy of every weight, frozen or not, layer by layer: a kernel before its bias, as in Keras."""
    return self._state.weights()


def named_weights(self: "Model") -> dict[str, NDArray[Any]]:
    """The same, under names such as "dense_1/kernel"."""
    return self._state.named_weights()


def set_weights(self: "Model", arrays: Sequence[Any]) -> None:
    self._state.set_weights(arrays)


def inherit(
    self: "Model",
    source: "Path | Model",
    *,
    pattern: str | Sequence[str] = "*",
    layers: Mapping[str, str] | None = None,
) -> Inherited:
    """Copies the weights whose name and shape match from a file or a model, and reports what it did.

    `pattern` chooses among layers or weights, as in "conv*" or "*/kernel". `layers` takes only the layers that it
    names, each from the source's layer that it maps to. A model with no input shape yet takes the source's.
    """
    donor = cast("Model", source)._state if hasattr(type(source), "_state") else read(cast(Path, source))
    with self._claimed("give it other weights"):
        state = self._opened if self._built else self._state_for(donor.network.input_shape)
        weights, report = inherited(state, donor, pattern, layers)
        state.set_weights(weights)
        self._adopt(state)
    if not report.copied:
        warnings.warn(f"No weight was inherited. {report}", NetkilnWarning, stacklevel=3)
    return report


def save(self: "Model", path: Path, *, include_optimizer: bool = True) -> None:
    """Writes one HDF5 file with all that is needed to predict from raw rows and to train on.

    Without the optimizer's state the file is smaller and predicts the same, but does not train on exactly.
    """
    from netkiln.formats import model_file

    contents = self._contents()
    model_file.write(path_to_save(path), contents if include_optimizer else contents.for_prediction())


def export(self: "Model", path: Path) -> None:
    """Writes an ONNX file that predicts as the model does for an array, with its preprocessing inside."""
    if os.path.splitext(checked_path(path))[1].lower() in (".h5", ".hdf5", ".keras"):
        raise FileError(f"export writes ONNX, which {path} is no name for. End it in .onnx, or use model.save.")
    if importlib.util.find_spec("onnx") is None:
        raise FileError(f"{path} cannot be written without the onnx package. Install it with: pip install onnx")
    from netkiln.formats import onnx

    check_suffix(path, "ONNX", "End it in .onnx.")
    onnx.write(path, self._state.network, self.get_weights(), self._deciding(), self.loss)
    if self.decision_threshold:
        warn(thresholds.NOT_EXPORTED.format(self.decision_threshold))


def _contents(self: "Model", settings: Settings | None = None) -> "Contents":
    from netkiln.formats.model_file import Contents

    with (state := self._state).locked():
        contents = Contents.of(state, self._preprocessing, settings or self._settings, self.history, self.notes)
        kept = self._kept.current(state, self._preprocessing)
    return dataclasses.replace(contents, name=self.name if isinstance(self.name, str) else None, calibration=kept)
