"""An Excel workbook, as the text that its sheet would be saved as."""

import csv
import io
import warnings
import zipfile
from typing import Any

from jaxrum._util.decoding import BYTE_LIMIT
from jaxrum._util.errors import JaxrumError
from jaxrum.data.readers.delimited import DelimitedText
from jaxrum.data.readers.frames import as_text
from jaxrum.data.records import listing

MAGIC = b"PK\x03\x04"


def first_sheet(raw: bytes) -> tuple[DelimitedText, tuple[str, ...]]:
    """The first visible sheet that holds a table, and a note if there are others."""
    import openpyxl

    try:
        _check_archive(zipfile.ZipFile(io.BytesIO(raw)))
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            title, content = _first_table(sheets)
    except JaxrumError:
        raise
    except Exception as error:  # openpyxl lets its parsers' many errors through
        raise JaxrumError(
            f"the workbook is damaged or cut short ({error}): save the sheet as CSV"
        ) from None
    others = [sheet.title for sheet in sheets if sheet.title != title]
    note = f"The sheet read is {title!r}, not {listing(others)}: to read another, move it first."
    return DelimitedText(content, "\t", "row"), (note,) * bool(others)


def _first_table(sheets: list[Any]) -> tuple[str, str]:
    """A cover sheet has one column or few rows, and is read only if there is nothing else."""
    covers = []
    for sheet in sheets:
        content = _as_csv(sheet)
        if "\t" in content and len(content.strip().splitlines()) > 2:
            return sheet.title, content
        covers.append((sheet.title, content))
    return max(covers, key=lambda cover: len(cover[1]), default=("", ""))


def _check_archive(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        raise JaxrumError(
            "it is a zip archive, or a spreadsheet other than .xlsx: unpack it, or save the "
            "sheet as .xlsx or CSV"
        )
    if sum(member.file_size for member in archive.infolist()) > BYTE_LIMIT:
        raise JaxrumError(
            f"it unpacks to more than the limit of {BYTE_LIMIT / 1e9:g} GB: save the sheet as CSV"
        )


def _as_csv(sheet: Any) -> str:
    """One line a row, so that messages give the sheet's own row numbers."""
    sheet.reset_dimensions()  # some programs write wrong ones
    rows = [
        ["" if cell is None else " ".join(as_text(cell).split()) for cell in row]
        for row in sheet.iter_rows(values_only=True)
    ]
    # A sheet does not store a row's trailing blanks, which would look like a file cut short.
    filled = (place for row in rows for place, cell in enumerate(row, 1) if cell)
    width = max(filled, default=0)
    if width * sum(map(any, rows)) > BYTE_LIMIT:
        raise JaxrumError(f"a row has {width:,} cells, far more than the others")
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        (row + [""] * width)[:width] if any(row) else [] for row in rows
    )
    return text.getvalue()
