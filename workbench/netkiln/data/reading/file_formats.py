"""Tells from a file's content which format its table is in, and names the formats that are not read."""

import re
from typing import Literal

from netkiln.data.archives import Archive
from netkiln.data.limits import check_fits
from netkiln.data.numeric.ts_format import TS_START
from netkiln.data.reading.code_pages import encoding_of, is_likely
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, quoted
from netkiln.errors import DataError, unknown

Format = Literal["text", "workbook", "parquet", "feather", "json", "arff", "ts"]

_AS_CSV = "Save the table as CSV or Parquet."
_AS_ARRAYS = "Load it with data.arrays."
_UNPACK = "Unpack it first."
# How a file begins, what it then is, and the way out.
_NOT_READ = [
    (rb"\x89HDF", "an HDF5 or NetCDF file", _AS_ARRAYS),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _AS_ARRAYS),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _AS_ARRAYS),
    (rb"\x93NUMPY", "a NumPy array", _AS_ARRAYS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", "a picture", "Load its folder with data.images."),
    (rb"RIFF....WAVE|fLaC\0|OggS\0|ID3[\x02-\x04]", "a sound file", "Load its folder with data.sounds."),
    (rb"%PDF-", "a PDF document", _AS_CSV),
    (rb"\{\\rtf", "an RTF document", _AS_CSV),
    (rb"SQLite format 3\0", "an SQLite database", "Pass a DataFrame from pandas.read_sql."),
    (rb"....Standard (Jet|ACE) DB", "an Access database", _AS_CSV),
    (rb"\$FL[23]@", "an SPSS file", "Pass a DataFrame from pandas.read_spss."),
    (rb"<stata_dta>|[n-s][\x01\x02]\x01\0", "a Stata file", "Pass a DataFrame from pandas.read_stata."),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", "Pass a DataFrame from pandas.read_sas."),
    (rb"(RDX[23]\n)?X\n\0\0\0[\x02\x03]", "an R data file", _AS_CSV),
    (rb"\x80[\x02-\x05]", "a Python pickle", _AS_CSV),
    (rb"ORC[\0-\x08\n\x11]", "an ORC file", "Pass a DataFrame from pandas.read_orc."),
    (rb"Obj\x01", "an Avro file", _AS_CSV),
    (rb"SIMPLE  = +T", "a FITS file", _AS_CSV),
    (rb"TDSm", "a TDMS file", _AS_CSV),
    (rb"\x1f\x8b|PK\x03\x04", "an archive inside an archive", _UNPACK),
    (rb"BZh\d1AY&SY", "packed with bzip2", _UNPACK),
    (rb"\xfd7zXZ\0", "packed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "packed with Zstandard", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
]
_TEXT_NOT_READ = [
    (rb"(?i)\s*<(!doctype|html|\?xml|table|head|meta )", "a web page or XML", _AS_CSV),
    (rb"version https://git-lfs", "a Git LFS pointer to the data", "Fetch the data with git lfs pull."),
]
_ZIPPED_NOT_READ = [
    (r"word/document\.xml", "a Word document", _AS_CSV),
    (r"ppt/presentation\.xml", "a PowerPoint file", _AS_CSV),
    (r"Index/Document\.iwa", "a Numbers or Pages file", _AS_CSV),
    (r"[^/]*\.npy", "an archive of NumPy arrays", _AS_ARRAYS),
]
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|tab|data?|txt|xls[xmb]?|ods|parquet|feather|arrow|arff|ts|(nd)?jsonl?)$")
_NOTES_NAME = re.compile(r"(?i)(^|/)(read_?me|licen[cs]e|citation)[^/]*$")


def identify(data: bytes, reading: Reading, report: Report) -> tuple[Format, bytes]:
    """The format, and the table's bytes: out of their archive, and as UTF-8 if they are text."""
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")) or data[257:263] in (b"ustar\0", b"ustar "):
        with Archive(data, "it") as archive:
            if _is_workbook(archive):
                return "workbook", data
            data = archive.read(_choose_member(archive.sizes, reading.member, report))
        if data.startswith(b"PK\x03\x04"):
            with Archive(data, "it") as inner:
                if _is_workbook(inner):
                    return "workbook", data
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook", data
    if data.startswith(b"PAR1\x15"):
        return "parquet", data
    if data.startswith(b"ARROW1\0"):
        return "feather", data
    _refuse(data, _NOT_READ)
    data = _as_utf8(data, reading.encoding, report)
    _refuse(data, _TEXT_NOT_READ)
    if TS_START.match(data):
        return "ts", data
    if re.match(rb'\s*((```|//|#)[^\r\n]*[\r\n]\s*)*+(\{\s*["}]|\[\s*[{\[]|\[\s*[\r\n])', data):
        return "json", data
    return "arff" if re.match(rb"(?i)\s*(%[^\r\n]*[\r\n]\s*)*+@relation\s", data) else "text", data


def _refuse(data: bytes, formats: list[tuple[bytes, str, str]]) -> None:
    for start, what, way_out in formats:
        if re.match(start, data, re.DOTALL):
            raise DataError(f"it is {what}, which is not read as a table. {way_out}")


def _is_workbook(archive: Archive) -> bool:
    if found := bool(_WORKBOOK_PARTS & set(archive.sizes)):
        check_fits(2 * sum(archive.sizes.values()), "Unpacking the workbook", "Save the sheet as CSV or Parquet.")
    return found


def _choose_member(sizes: dict[str, int], wanted: str | None, report: Report) -> str:
    if wanted is not None:
        if wanted not in sizes:
            raise DataError(unknown("file", wanted, sizes))
        return wanted
    for pattern, what, way_out in _ZIPPED_NOT_READ:
        if any(re.fullmatch(pattern, name) for name in sizes):
            raise DataError(f"it is {what}, which is not read as a table. {way_out}")
    names = [name for name in sizes if len(sizes) == 1 or (_TABLE_NAME.search(name) and not _NOTES_NAME.search(name))]
    if not sizes:
        raise DataError("it is an archive with no files.")
    if not names:
        raise DataError(
            f"it is an archive of {quoted(sizes, 5)}, and none is named like a table. Choose one with member=."
        )
    chosen, *others = sorted(names, key=lambda name: -sizes[name])
    if others:
        report.doubt(f"Read {chosen!r}, the archive's largest table, and not {quoted(others)}. Choose with member=.")
    elif len(sizes) > 1:
        report.note(f"Read {chosen!r}, the archive's only table. Choose another file with member=.")
    return chosen


def _as_utf8(data: bytes, encoding: str | None, report: Report) -> bytes:
    name = encoding or encoding_of(data)
    if name is None:
        raise DataError(
            "it is not text, a workbook or Parquet. If it is text with control characters in it, "
            "pass its encoding, such as encoding='utf-8'."
        )
    if name in ("ascii", "utf-8") and data.isascii():
        return data
    try:
        text = data.decode(name)
    except UnicodeError as error:
        raise DataError(f"it is not {name} text ({error}). Pass the right encoding=.") from None
    if not encoding and name != "utf-8":
        say = report.note if is_likely(name, data) else report.doubt
        say(f"The text is taken as {name}. If letters look wrong, pass encoding=.")
    return data if name == "utf-8" and text[:1] != "\ufeff" else text.removeprefix("\ufeff").encode()
