"""Makes a model, or a stream, from a file."""

import pathlib
import tempfile
from typing import TYPE_CHECKING

from netkiln.arguments import advising
from netkiln.devices import choose
from netkiln.model.model import Model
from netkiln.model.paths import Path, checked_path, read
from netkiln.model.sequential import Sequential
from netkiln.model.streams import Stream
from netkiln.network.architecture import Architecture
from netkiln.network.ties import Tie
from netkiln.training.online.flow import Flow, StreamOptions

if TYPE_CHECKING:
    from netkiln.formats.model_file import Contents


def model_of(architecture: Architecture, device: str, seed: int | None, name: str | None = None) -> Model:
    """With weights of its own. A chain is a `Sequential`."""
    model = object.__new__(Sequential if architecture.wiring is None else Model)
    model._set_up(architecture, Tie(), name, device, seed)
    return model


def model_holding(saved: "Contents", device: str) -> Model:
    model = object.__new__(Sequential if saved.network.is_chain else Model)
    model._set_up(Architecture((), (), saved.network.dtype), saved.network.tie, saved.name, device, saved.seed)
    model._settings, model._preprocessing = saved.settings, saved.preprocessing
    model._adopt(saved.state_on(model._placement.device_for(saved.network, model.batch_size)))
    model.history, model.notes, model._kept = saved.history, saved.notes, saved.calibration
    return model


@advising
def load(path: Path, *, device: str = "auto") -> Model:
    """Opens a saved model, ready to predict or to be trained further.

    Loading runs no code from the file. If the model has a layer, activation or loss of your own, run its definition
    with `@nk.register` first.

    Args:
        path: A file that `model.save` or `stream.save` wrote, or a model that Keras saved.
        device: Where the model is to compute. It need not be the device that it was trained on.

    Returns:
        The model: an `nk.Sequential` if its layers form a stack, and otherwise an `nk.Model`.

    Raises:
        OSError: The file cannot be opened, or is not a model that this version can load.

    Example:
        >>> nk.Sequential([nk.Dense(2)], input_shape=(3,)).save("model.nk.h5")
        >>> nk.load("model.nk.h5").layers
        (Dense(2),)
    """
    return model_holding(read(path), device)


@advising
def load_stream(path: Path, *, device: str = "auto") -> Stream:
    """Opens a saved stream, which goes on exactly where it stopped.

    Args:
        path: A file that `stream.save` wrote.
        device: Where its model is to compute.

    Returns:
        The stream. Its model is `stream.model`.

    Example:
        >>> stream = nk.Sequential([nk.GRU(2), nk.Dense(1)], input_shape=(None, 1)).stream()
        >>> stream.save("stream.nk.h5")
        >>> nk.load_stream("stream.nk.h5").method
        'rtrl'
    """
    from netkiln.formats import stream_file

    def make(contents: "Contents", options: StreamOptions) -> tuple[Stream, Flow]:
        stream = Stream(model_holding(contents, device), options)
        return stream, stream._flow

    if device != "auto":
        choose(device)  # so that a wrong name is not taken for a fault of the file
    stream = stream_file.read(checked_path(path), make)
    stream.model._placement.warn_if_slow(stacklevel=3)
    return stream


def _from_bytes(contents: bytes, device: str) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        (path := pathlib.Path(folder, "model.h5")).write_bytes(contents)
        return load(path, device=device)
