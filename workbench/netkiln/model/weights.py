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
    """Gives a copy of every weight, frozen or not.

    Returns:
        A list of arrays, layer by layer, with a kernel before its bias as in Keras.

    Example:
        >>> [each.shape for each in nk.Sequential([nk.Dense(4)], input_shape=(3,)).get_weights()]
        [(3, 4), (4,)]
    """
    return self._state.weights()


def named_weights(self: "Model") -> dict[str, NDArray[Any]]:
    """Gives a copy of every weight, by name.

    Returns:
        A dict of the arrays of `get_weights`, each under its layer's name and its own.

    Example:
        >>> list(nk.Sequential([nk.Dense(4)], input_shape=(3,)).named_weights())
        ['dense_1/kernel', 'dense_1/bias']
    """
    return self._state.named_weights()


def set_weights(self: "Model", arrays: Sequence[Any]) -> None:
    """Replaces every weight.

    To take only some weights from another model, use `inherit`.

    Args:
        arrays: A list with the order and the shapes of `get_weights`.

    Example:
        >>> model = nk.Sequential([nk.Dense(1)], input_shape=(1,))
        >>> model.set_weights([[[2.0]], [1.0]])  # the kernel and the bias
        >>> print(model.predict([[10.0]]))
        [[21.]]
    """
    self._state.set_weights(arrays)


def inherit(
    self: "Model",
    source: "Path | Model",
    *,
    pattern: str | Sequence[str] = "*",
    layers: Mapping[str, str] | None = None,
) -> Inherited:
    """Copies from another model each weight whose name and shape match, and reports what it did.

    Names are those of `named_weights`, such as `"dense_1/kernel"`. Copying nothing gives a warning. A model that has no
    input shape yet takes the source's. Only weights are copied: the model fits its own preprocessing, so the inherited
    weights mean the same only on data with the same columns.

    Args:
        source: A model, or the path of a model file or a Keras file.
        pattern: Copy only the layers or weights that match, as in `"conv*"` or `"*/kernel"`, or that match any of a
            list. A pattern that matches nothing is an error.
        layers: Copy only these layers, each from the source's layer that it maps to, as in `{"dense_3": "dense_2"}`.

    Returns:
        An `Inherited`, which lists what was copied, and why the rest was not.

    Example:
        >>> old = nk.Sequential([nk.Dense(8), nk.Dense(3)], input_shape=(4,))
        >>> new = nk.Sequential([nk.Dense(8), nk.Dense(5)])
        >>> new.inherit(old).copied
        ['dense_1/kernel', 'dense_1/bias']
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
    """Writes the model to one HDF5 file, which `nk.load` opens.

    The file has the layers, the weights, the preprocessing, the history, the notes and all that is needed to train on
    exactly. A save during a run holds the state between two steps. An earlier file is replaced only when the new one is
    complete, so a full disk or a kill leaves it whole. A kill may leave a `.netkiln-*.tmp` beside it, which you can
    delete.

    Args:
        path: Where to write it. Any name works, and `.nk.h5` is the usual ending. An ending that promises another
            format, such as `.onnx` or `.keras`, gives a warning.
        include_optimizer: With False, the optimizer's state is left out, which with Adam makes a large model's file a
            third the size. The model predicts the same, but its optimizer starts afresh if it is trained further.

    Example:
        >>> model = nk.Sequential([nk.Dense(1)], input_shape=(3,))
        >>> model.notes["author"] = "Ada"
        >>> model.save("model.nk.h5")
        >>> nk.load("model.nk.h5").notes
        {'author': 'Ada'}
    """
    from netkiln.formats import model_file

    contents = self._contents()
    model_file.write(path_to_save(path), contents if include_optimizer else contents.for_prediction())


def export(self: "Model", path: Path) -> None:
    """Writes the model as an ONNX file, for programs that do not have netkiln.

    It needs the package `onnx`. The file gives what `predict` gives for an array: the probability of each class, or
    numbers in their original units. Scaling, one-hot encoding and the filling of gaps are inside it, and its metadata
    names the columns, the categories and the classes. It does not apply a `decision_threshold`, and has no intervals.

    Args:
        path: Where to write it. The name should end in `.onnx`.

    Example:
        >>> nk.Sequential([nk.Dense(1)], input_shape=(3,)).export("model.onnx")
        >>> import onnx
        >>> [each.name for each in onnx.load("model.onnx").graph.input]
        ['input']
    """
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
