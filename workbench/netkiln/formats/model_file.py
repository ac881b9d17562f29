"""The model file: which arrays and descriptions it holds, and under which names. docs/model-file.md is its manual."""

import os
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from netkiln.data import Preprocessing, preprocessing_from_config
from netkiln.devices.base import Device
from netkiln.errors import FormatError, OptionError, ShapeError
from netkiln.formats import hdf5
from netkiln.layers import LAYERS
from netkiln.layers.network import WEIGHTS, Network, Weight, checked_layers, checked_shape
from netkiln.options import from_config
from netkiln.training.loop import History
from netkiln.training.settings import DTYPE, SEED, Settings
from netkiln.training.state import COUNTERS, SLOT, Snapshot, State
from netkiln.version import __version__

FORMAT, VERSION = b"netkiln", 1


@dataclass
class Contents:
    network: Network
    seed: int
    preprocessing: Preprocessing | None
    settings: Settings
    history: History
    arrays: Snapshot
    notes: dict[str, Any]

    @classmethod
    def of(
        cls,
        state: State,
        preprocessing: Preprocessing | None,
        settings: Settings,
        history: History,
        notes: dict[str, Any],
    ) -> Self:
        """A copy, taken between two steps of any training that is going on."""
        with state.locked():
            # The optimizer's options may have been changed since its last step.
            arrays = state.snapshot() | (state.changes_for(settings.optimizer) if settings.optimizer else {})
            epochs = len(history.get("loss", ()))  # Ctrl-C may have left a part of one more
            whole = {name: values[:epochs] for name, values in history.items() if len(values) >= epochs > 0}
        return cls(state.network, state.seed, preprocessing, settings, whole, arrays, notes)

    def state_on(self, device: Device) -> State:
        weights = [each.within(self.arrays[WEIGHTS]) for each in self.network.weights]
        state = State(self.network, device, self.seed, weights)
        if self.settings.optimizer:
            state.use(self.settings.optimizer)
        state.restore(self.arrays)
        return state


def _path(weight: Weight) -> str:
    """A layer may have any name, but in HDF5 a slash or a lone dot means something."""
    return "/".join(quote(name, safe=" ").replace(".", "%2E") for name in (weight.site.name, weight.attribute))


def _groups(settings: Settings) -> dict[str, str]:
    """The file's group for each array that is laid out like the weights."""
    slots = settings.optimizer.slots() if settings.optimizer else ()
    return {WEIGHTS: "weights"} | {SLOT + name: f"optimizer/{name}" for name in slots}


def write(path: str | os.PathLike[str], contents: Contents, more: Snapshot | None = None) -> None:
    network, history = contents.network, contents.history
    for site in network.sites:
        cls = type(site.layer)
        if cls.__name__ in LAYERS and LAYERS[cls.__name__].__module__ != cls.__module__:
            raise OptionError(
                f"The class of {site.title} is not the one that is registered under that name, so the file would load "
                "as another model. Give the class a name of its own, and put @nk.register above it."
            )
    architecture = {
        "input_shape": network.input_shape,
        "dtype": network.dtype,
        "layers": [layer.to_config() for layer in network.layers],
    }
    # A confusion matrix for each epoch is for the moment; the file keeps the scores that are single numbers.
    scores = [name for name, values in history.items() if all(isinstance(each, float) for each in values)]
    training = {"seed": contents.seed, **contents.settings.to_config(), "history": scores}
    arrays: dict[str, NDArray[Any]] = {
        "architecture": hdf5.text(architecture),
        "preprocessing": hdf5.text(contents.preprocessing and contents.preprocessing.to_config()),
        "training": hdf5.text(training),
        "notes": _notes_text(contents.notes),
        "counters": contents.arrays[COUNTERS],
        **{f"history/{name}": np.array(history[name], float) for name in scores},
    }
    for name, group in _groups(contents.settings).items():
        arrays |= {f"{group}/{_path(each)}": each.within(contents.arrays[name]) for each in network.weights}
    attributes = {"format": np.bytes_(FORMAT), "format_version": VERSION, "written_by": np.bytes_(__version__)}
    hdf5.write(path, attributes, arrays | (more or {}))


def _notes_text(notes: Any) -> NDArray[Any]:
    try:
        return hdf5.text({**notes})
    except (TypeError, ValueError, RecursionError) as error:
        raise OptionError(
            f"model.notes must be a dict of text, finite numbers, None, and lists and dicts of those: {error}."
        ) from None


@dataclass(frozen=True)
class Description:
    """A file without its arrays, as plain data. It needs none of the user's own classes."""

    architecture: dict[str, Any]
    training: dict[str, Any]
    notes: dict[str, Any]
    history: History


def describe(path: str | os.PathLike[str]) -> Description:
    with hdf5.reading(path) as file:
        return _description(file)


def _description(file: hdf5.Reader) -> Description:
    _check_tag(file)
    architecture, training = ({**file.json(name)} for name in ("architecture", "training"))
    notes = {} if file.find("notes") is None else {**file.json("notes")}
    epochs = file.dataset("history/loss", "f").shape[:1] if training["history"] else ()
    history = {name: file.dataset(f"history/{name}", "f", epochs)[()].tolist() for name in training["history"]}
    return Description(architecture, training, notes, history)


def read(path: str | os.PathLike[str]) -> Contents:
    with hdf5.reading(path) as file:
        about, described = _description(file), file.json("preprocessing")
        architecture, training = about.architecture, about.training
        try:
            layers = checked_layers([from_config(each, LAYERS) for each in architecture["layers"]])
            network = Network(checked_shape(architecture["input_shape"]), DTYPE.normal_form(architecture["dtype"]))
            network.extend(layers)
            settings, seed = Settings.from_config(training), SEED.normal_form(training["seed"])
        except (OptionError, ShapeError) as error:
            raise FormatError(
                f"{file.path} cannot be loaded. {error} If it uses a layer, activation or loss of your own, run that "
                "definition, with @nk.register above it, before loading."
            ) from None
        groups = _groups(settings)
        stored = {name: [_dataset(file, group, each) for each in network.weights] for name, group in groups.items()}
        if sum(each.nbytes for found in stored.values() for each in found) > file.file.id.get_filesize():
            raise file.damaged("its weights are larger than the file.")
        arrays = {COUNTERS: file.dataset("counters", "i", (4,))[()].astype("int32")}
        for name, datasets in stored.items():
            arrays[name] = np.zeros(network.size, network.dtype)
            for weight, dataset in zip(network.weights, datasets, strict=True):
                weight.within(arrays[name])[...] = dataset[()]
            if not np.isfinite(arrays[name]).all():
                raise file.damaged(f"not all of its {groups[name]} are finite.")
        preprocessing = None if described is None else preprocessing_from_config(described)
        return Contents(network, seed, preprocessing, settings, about.history, arrays, about.notes)


def _dataset(file: hdf5.Reader, group: str, weight: Weight) -> Any:
    try:
        return file.dataset(f"{group}/{_path(weight)}", "f", weight.shape)
    except FormatError as error:
        if type(weight.site.layer).__module__.startswith("netkiln."):
            raise
        raise FormatError(f"{error} Or the definition of {weight.site.title} has changed since it was saved.") from None


def _check_tag(file: hdf5.Reader) -> None:
    if file.attribute("format") != FORMAT:
        raise FormatError(f"{file.path} is an HDF5 file, but not a netkiln model.")
    version = file.attribute("format_version")
    if not isinstance(version, int) or version < 1:
        raise file.damaged("it has no format version.")
    if version > VERSION:
        raise FormatError(
            f"{file.path} has format version {version}, and this netkiln ({__version__}) reads up to {VERSION}. "
            "Update netkiln."
        )
