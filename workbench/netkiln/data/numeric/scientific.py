"""Masked arrays, xarray objects, and the MATLAB and NetCDF files that their libraries read."""

import ctypes
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data.limits import check_fits
from netkiln.errors import FileError

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")  # the attributes of NetCDF's conventions
_UNWRITTEN = 9.969209968386869e36  # what NetCDF leaves among floats where nothing was written


def is_xarray(value: Any) -> bool:
    return type(value).__module__.startswith("xarray.")


def frame_of_xarray(source: Any) -> Any:
    """A row for each combination of its dimensions, and a column for each variable and coordinate."""
    variables = source if hasattr(source, "data_vars") else source.to_dataset(name=source.name or "value")
    rows = math.prod(variables.sizes.values())
    check_fits(16 * rows * len(variables.variables), f"A table of {rows:,} rows", "Select a part with its sel method.")
    if not variables.sizes:
        variables = variables.expand_dims("row")
    unnamed = [name for name in variables.sizes if name not in variables.coords]
    return variables.to_dataframe().reset_index().drop(columns=unnamed)


def with_gaps(values: Any) -> NDArray[Any]:
    """A plain array, with NaN wherever this one is masked."""
    if isinstance(values, list | tuple) and any(hasattr(each, "mask") and hasattr(each, "filled") for each in values):
        values = np.ma.stack(values)
    array = np.asanyarray(values)
    if not hasattr(array, "mask") or not np.ma.is_masked(array):  # np.ma is slow to import
        return np.asarray(array)
    dtype = np.result_type(array.dtype, np.float32) if array.dtype.kind in "biuf" else object
    return np.ma.filled(array.astype(dtype), np.nan)


def written(values: Any) -> NDArray[Any]:
    """The values of a NetCDF variable, with NaN where none was written."""
    array = np.asarray(values)
    return np.where(array == _UNWRITTEN, np.nan, array) if array.dtype.kind == "f" else array


def packing_of(array: Any) -> list[str]:
    """The attributes that an HDF5 dataset or an xarray object has yet to have applied. NaN is a gap already."""
    attributes = getattr(array, "attrs", {})
    return [name for name in PACKING if name in attributes and np.any(attributes[name] == attributes[name])]


def _in_ascii(path: Path) -> Path:
    """On Windows the NetCDF library finds no file whose path has other letters. Most disks keep a short name too."""
    if sys.platform == "win32" and not str(path).isascii():
        short = ctypes.create_unicode_buffer(2**15)
        if not ctypes.windll.kernel32.GetShortPathNameW(str(path), short, len(short)) or not short.value.isascii():
            raise FileError(f"On Windows, NetCDF needs a path with no letters but A to Z, not {path}. Move the file.")
        return Path(short.value)
    return path


def netcdf_variables(path: Path) -> dict[str, Any]:
    """Each variable is read when it is indexed, with its scale, offset and fill value applied."""
    import xarray

    path = _in_ascii(path.absolute())
    groups = xarray.open_groups(path, engine="netcdf4", decode_times=False, decode_timedelta=False, cache=False)
    return {f"{group}/{name}".lstrip("/"): each[name] for group, each in groups.items() for name in each.variables}


def matlab_variables(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays, with their axes in MATLAB's order. A field of a struct is named `struct/field`."""
    import pymatreader

    size = sum(8 * math.prod(shape) for _, shape, _ in pymatreader.whosmat(path))
    check_fits(size, f"Unpacking {path}", "Save the arrays that you need as .npy or HDF5, which stay on disk.")
    return dict(sorted(_arrays_in(pymatreader.read_mat(path), "")))


def _arrays_in(fields: Mapping[str, Any], above: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _arrays_in(value, f"{above}{name}/")
        elif hasattr(value, "toarray"):
            yield above + name, value.toarray()
        elif not name.startswith(("__", "#")) and isinstance(value, list | np.ndarray):
            cells = value.tolist() if isinstance(value, np.ndarray) and value.dtype.hasobject else value
            try:
                array = np.asarray(cells)
            except ValueError:
                continue  # cells of different shapes are no array
            yield above + name, np.char.rstrip(array) if array.dtype.kind == "U" else array  # MATLAB pads text
