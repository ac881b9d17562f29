"""Reads the cells of one sheet of an xlsx, xlsb, xls or ods workbook."""

import datetime
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from netkiln.data.archives import Archive
from netkiln.data.limits import check_fits
from netkiln.data.reading.grid import CellGrid, SplitFile, check_width
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, quoted
from netkiln.errors import DataError, NetkilnError, unknown

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_TYPE = b"application/vnd.oasis.opendocument"  # the archive's first file, which is not compressed
_DURATION = re.compile(r"PT(\d{1,8})H(\d\d?)M(\d\d?(?:\.\d+)?)S")
Merge = tuple[int, int, int]  # the first and the last row, and the column, all from 0


def split_workbook(data: bytes, reading: Reading, report: Report) -> SplitFile:
    """A cell that is merged down several rows is in each of them."""
    try:
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), reading.sheet, report)
        height, width = (each + 1 for each in sheet.end or (0, 0))
        check_width(width)
        check_fits(16 * height * width, f"{height:,} rows of {width:,} cells", "Delete stray cells far from the table.")
        values = sheet.to_python(skip_empty_area=False)
        if _ODS_TYPE in data[:200]:
            values = [[_with_duration(value) for value in row] for row in values]
        for first, last, column in _merges(sheet, data):
            for row in values[first + 1 : last + 1] if column < width else ():
                row[column] = values[first][column]
    except (NetkilnError, KeyboardInterrupt):
        raise
    except PasswordError:
        raise DataError("it is a workbook with a password. Save it without one.") from None
    except BaseException as error:  # a panic in the library is no Exception
        raise DataError(
            f"it is an office document, but not a sound workbook ({error}). Save its table as xlsx or CSV."
        ) from None
    rows = (row for row in _rows(values, reading.decimal or ".") if row[0] > (reading.skip or 0))
    return SplitFile(CellGrid.of_rows(rows))


def _choose_sheet(book: Any, name: str | None, report: Report) -> Any:
    hidden = {
        each.name: each.visible != SheetVisibleEnum.Visible
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet
    }
    if name is not None:
        if name not in hidden:
            raise DataError(unknown("sheet", name, hidden))
        return book.get_sheet_by_name(name)
    sheets = {title: book.get_sheet_by_name(title) for title in hidden}
    widths = {
        title: [len(cells) for _, cells in islice(_rows(sheet.to_python(nrows=200), "."), 50)]
        for title, sheet in sheets.items()
    }
    filled = [title for title in sheets if widths[title]] or list(sheets)
    tables = [title for title in filled if sum(width > 1 for width in widths[title]) > 1] or filled
    chosen, *others = sorted(tables, key=hidden.__getitem__)
    if others:
        report.doubt(f"Read the sheet {chosen!r}, but {quoted(others)} also has data. Choose with sheet=.")
    elif len(sheets) > 1:
        report.note(f"Read the sheet {chosen!r}, the only one with a table. Choose another with sheet=.")
    return sheets[chosen]


def _merges(sheet: Any, data: bytes) -> list[Merge]:
    if (ranges := sheet.merged_cell_ranges) is not None:
        return [(top, bottom, left) for (top, left), (bottom, _) in ranges]
    with Archive(data) as archive:  # the library does not tell of the merged cells of an ods file
        content = archive.read("content.xml") if "content.xml" in archive.sizes else b""
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table")
    merges, top = [], 0
    for row in next(each for each in tables if each.get(f"{_ODS}name") == sheet.name).iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            if (rows := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                merges.append((top, top + rows - 1, left))
            left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS}number-rows-repeated", 1))
    return merges


def _with_duration(value: Any) -> Any:
    """The library leaves an ods file's durations of a day or more as the file spells them."""
    if isinstance(value, str) and (found := _DURATION.fullmatch(value)):
        return datetime.timedelta(hours=int(found[1]), minutes=int(found[2]), seconds=float(found[3]))
    return value


def _rows(values: list[list[Any]], decimal: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each up to its last filled cell."""
    for line, row in enumerate(values, 1):
        cells = [_text(value, decimal) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A fourth decimal keeps 1.234, which the sheet knows to be a fraction, from looking like thousands.
        return (text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text).replace(".", decimal)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return f"{value} 00:00:00" if type(value) is datetime.date else str(value)  # saved models know such names
