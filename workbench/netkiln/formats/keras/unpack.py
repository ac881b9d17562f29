"""A script that copies all that a Keras file holds to its standard output, as one line of JSON and then raw arrays.

Keras's HDF5 has no checksums, and damage in it can crash the HDF5 library, hang it or make it take all memory. So this
runs in a process of its own. It imports nothing of netkiln, so that it starts quickly.
"""

import io
import json
import signal
import sys
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

MOST_TEXT_BYTES = 2**26
MOST_OBJECTS = 50_000
MOST_SHRINKING = 100  # trained weights hardly compress
_SPARE_MEMORY = 2**29
_WEIGHTS = "model.weights.h5"
_TEXTS = ("keras_version", "backend", "model_config", "training_config", "layer_names", "weight_names")


class Refused(Exception):
    """Its text follows the file's name in the message."""


def members(path: Path) -> dict[str, bytes]:
    """The parts of a .keras archive, or of the folder that it unpacks to."""
    limits = {"config.json": MOST_TEXT_BYTES, "metadata.json": MOST_TEXT_BYTES}
    if path.is_dir():
        with_sizes = [(path / name, (path / name).stat().st_size) for name in limits if (path / name).is_file()]
        if any(size > MOST_TEXT_BYTES for _, size in with_sizes):
            raise Refused(f"has a description of more than {MOST_TEXT_BYTES:,} bytes, which is the limit.")
        return {name: (path / name).read_bytes() for name in (*limits, _WEIGHTS) if (path / name).is_file()}
    limits[_WEIGHTS] = MOST_SHRINKING * path.stat().st_size + 2**24
    with zipfile.ZipFile(path) as archive:
        found = [each for each in archive.infolist() if each.filename in limits]
        for each in found:
            if each.file_size > (most := limits[each.filename]):
                raise Refused(f"unpacks to a {each.filename} of {each.file_size:,} bytes, and its limit is {most:,}.")
            if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Refused("is compressed in a way that Keras does not use. Unpack it, and load the folder.")
        confine(sum(each.file_size for each in found))
        return {each.filename: archive.open(each).read(each.file_size) for each in found}


def confine(size: int) -> None:
    """From here on, the process can take only the memory and the processor's time that `size` bytes may need."""
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        wanted = used + 4 * size + _SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (wanted if most < 0 else min(wanted, most), most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, 2 + size / 1e6)


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [plain(each) for each in value]
    return value.decode() if isinstance(value, bytes) else str(value)


def checked(dataset: h5py.Dataset, name: str) -> h5py.Dataset:
    if dataset.is_virtual or dataset.external or dataset.id.get_create_plist().get_nfilters():
        raise Refused(f"has {name} compressed or stored outside the file, which Keras never does.")
    if dataset.dtype.kind not in "biuf" or dataset.shape is None:
        raise Refused(f"has {name} as {dataset.dtype}, but only plain numbers can be loaded. Save it in float32.")
    # HDF5 would convert from a type whose description is damaged, and give other numbers.
    if not dataset.dtype.isnative or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype, logical=True):
        raise ValueError(f"{name} has a kind of number that is not standard")
    if dataset.nbytes > dataset.id.get_storage_size():
        raise ValueError(f"it does not hold all of {name}")
    return dataset


def walk(file: h5py.File) -> tuple[dict[str, Any], dict[str, Any]]:
    """The texts of each group, and the arrays, by their paths."""
    texts, datasets, waiting, seen = {}, {}, [("", file)], 0
    while waiting:
        path, group = waiting.pop()
        # Keras continues a long list in weight_names1, weight_names2 and so on.
        texts[path] = {name: plain(group.attrs[name]) for name in group.attrs if name.startswith(_TEXTS)}
        if not path and not {"model_config", "layer_names"} & texts[""].keys() and "vars" not in group:
            break  # it is not Keras's, and what else it holds does not matter
        for step in group:
            name, seen = f"{path}/{step}".lstrip("/"), seen + 1
            if seen > MOST_OBJECTS or name.count("/") > 100:
                raise Refused(f"has more than {MOST_OBJECTS:,} groups and arrays, or nests them without end.")
            if not isinstance(group.get(step, getlink=True), h5py.HardLink):
                raise Refused(f"has {name} as a link to somewhere else, which Keras never writes.")
            if isinstance(found := group[step], h5py.Group):
                waiting.append((name, found))
            else:
                datasets[name] = checked(found, name)
    if sum(each.nbytes for each in datasets.values()) > file.id.get_filesize():
        raise ValueError("its arrays are larger than the file")
    return texts, {name: np.asarray(each[()]) for name, each in datasets.items()}


def unpacked(path: Path, is_hdf5: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    parts = {} if is_hdf5 else members(path)
    if not is_hdf5 and "config.json" not in parts:
        return {"texts": {"": {}}}, {}
    if not is_hdf5 and _WEIGHTS not in parts:
        raise Refused(f"has no {_WEIGHTS}. Save the model again in Keras, with its weights in one part.")
    confine(path.stat().st_size if is_hdf5 else sum(map(len, parts.values())))
    with path.open("rb") if is_hdf5 else io.BytesIO(parts.pop(_WEIGHTS)) as stream, h5py.File(stream, "r") as file:
        texts, arrays = walk(file)
    return {"texts": texts, **{name: each.decode() for name, each in parts.items()}}, arrays


def outcome(path: Path, is_hdf5: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        return unpacked(path, is_hdf5)
    except Refused as refusal:
        return {"refused": str(refusal)}, {}
    except Exception as error:
        return {"damaged": str(error)[:200] or type(error).__name__}, {}


def main() -> None:
    header, arrays = outcome(Path(sys.argv[1]), sys.argv[2] == "hdf5")
    header["arrays"] = [(name, each.dtype.str, each.shape) for name, each in arrays.items()]
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n")
    for each in arrays.values():
        sys.stdout.buffer.write(each.tobytes())


if __name__ == "__main__":
    main()
