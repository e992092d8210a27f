"""Tables as people save them: TSV, CSV or xlsx, read as text that remembers where it stood."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from brainage_bidsapp.core.errors import BadInputError, MissingInputError

MAX_TABLE_MB = 100
MAX_UNPACKED_WORKBOOK_MB = 300
_MAX_TITLE_ROWS = 50
_MISSING = {"", "n/a", "na", "n.a.", "nan", "null", "#n/a", "<na>", "-", "\u2013", "\u2014", "."}
# The names under which a role is found without --columns, besides its own.
ROLES = {
    "participant_id": ("participant", "subject_id", "subject", "sub", "id", "bids_name"),
    "session_id": ("session", "ses"),
    "person": (),
    "age": ("age_at_scan", "age_years", "age_months", "age_weeks", "age_days"),
    "sex": ("gender",),
    "acq_time": (),
    "group": ("diagnosis", "dx"),
    "site": ("site_id",),
    "predicted_age": ("prediction", "pred_age", "predicted_brain_age", "brain_age"),
    "model": (),
    "cohort": ("dataset",),
    "source": ("run",),
    "cnr": (),
    "efc": (),
}

ColumnNames = Mapping[str, Sequence[str]]  # role -> the user's names for it
Row = tuple[int, list[str]]  # its number in the file, and its cells


class Cell(NamedTuple):
    text: str
    path: Path
    column: str
    row: int

    def __str__(self) -> str:
        return f"'{self.text}' in {self.path}, column '{self.column}', row {self.row}"


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    empty_rows: int
    columns: ColumnNames

    def find(self, role: str) -> int | None:
        """The position of a role's column: by the user's name, else its own, else a usual one."""
        for names in (self.columns.get(role, ()), (role,), ROLES.get(role, ())):
            for spelling in (str, plain):
                wanted = set(map(spelling, names)) - {""}
                found = [i for i, name in enumerate(self.header) if spelling(name) in wanted]
                if len(found) > 1:
                    raise BadInputError(
                        f"{self.path} has several columns that could be {role}: "
                        f"{', '.join(self.header[i] for i in found)}. "
                        f"Rename all but one, or choose with --columns {role}=NAME."
                    )
                if found:
                    return found[0]
        return None

    def cell(self, row: Row, position: int | None) -> Cell | None:
        """None where the column or the value is missing."""
        if position is None or row[1][position].casefold() in _MISSING:
            return None
        return Cell(row[1][position], self.path, self.header[position], row[0])


def read_table(path: Path, columns: ColumnNames, key: str = "participant_id") -> Table:
    """Read a table whose header is the row that names the column with the role ``key``."""
    if not path.is_file():
        hint = " It is a link without content; try `datalad get`." if path.is_symlink() else ""
        raise MissingInputError(f"There is no table at {path}.{hint}")
    if path.stat().st_size > MAX_TABLE_MB * 1e6:
        raise BadInputError(f"{path} is over {MAX_TABLE_MB} MB; keep only the columns you need.")
    keys = {plain(name) for name in (*columns.get(key, ()), key, *ROLES.get(key, ()))}
    read = _workbook_rows if path.suffix.lower() in (".xlsx", ".xlsm") else _text_rows
    rows = read(path, keys)
    header = next((_trim(cells) for _, cells in rows), [])
    if not keys & set(map(plain, header)):
        raise BadInputError(
            f"{path} has no {key} column. Its columns are: {', '.join(header)[:500] or 'none'}. "
            f"Name the right one with --columns {key}=NAME."
        )
    body, empty_rows = [], 0
    for number, raw in rows:
        cells = _trim(raw)
        if len(cells) > len(header):
            raise BadInputError(
                f"{path}, row {number} has {len(cells)} values for {len(header)} columns. "
                "Does a column lack its name, or a value hold the separator without quotes?"
            )
        if not cells:
            empty_rows += 1
        elif cells != header:  # tables pasted below one another repeat it
            body.append((number, cells + [""] * (len(header) - len(cells))))
    return Table(path, header, body, empty_rows, columns)


def _trim(cells: Iterable[str]) -> list[str]:
    trimmed = [
        " ".join(cell.split())
        if cell.isascii()
        else " ".join(unicodedata.normalize("NFKC", re.sub("[\u200b\ufeff]", "", cell)).split())
        for cell in cells
    ]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def _best_header(rows: Iterable[list[str]], keys: set[str]) -> tuple[bool, int, int]:
    """The widest early row that names the key, as (names the key, width, minus its position)."""
    candidates = (
        (any(plain(cell) in keys for cell in cells), sum(map(bool, cells)), -position)
        for position, cells in enumerate(islice(rows, _MAX_TITLE_ROWS))
    )
    return max(candidates, default=(False, 0, 0))


def _text_rows(path: Path, keys: set[str]) -> Iterator[Row]:
    """The rows from the header on, split by the separator under which there is a header."""
    decoded = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise BadInputError(f"{path} is not a table in UTF-8 text. Save it as TSV, CSV or xlsx.")
    lines = io.StringIO(text, newline=None).readlines()
    top = [line[:100_000] for line in lines[:_MAX_TITLE_ROWS]]
    headers = {
        separator: _best_header((next(csv.reader([x], delimiter=separator)) for x in top), keys)
        for separator in "\t,;|"
    }
    separator = max(headers, key=headers.__getitem__)
    title_rows = -headers[separator][2]
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines[title_rows:], delimiter=separator, skipinitialspace=True, strict=True)
    number = title_rows + 1
    try:
        for cells in reader:
            yield number, cells
            number = title_rows + reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"{path}, row {number}: {error}. Is a quote misplaced?") from error


def _workbook_rows(path: Path, keys: set[str]) -> Iterator[Row]:
    """The rows from the header on, of the one sheet that has a header."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_WORKBOOK_MB * 1e6:
                raise BadInputError(f"{path} unpacks to over {MAX_UNPACKED_WORKBOOK_MB} MB.")
        sheets = {}
        with path.open("rb") as stream:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs declare a wrong extent
                sheets[sheet.title] = [
                    _trim("" if value is None else str(value) for value in row)
                    for row in sheet.iter_rows(values_only=True)
                ]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise BadInputError(f"{path} is not a readable xlsx workbook ({error}).") from error
    headers = {title: _best_header(rows, keys) for title, rows in sheets.items()}
    if len(tables := [title for title, header in headers.items() if header[0]]) > 1:
        raise BadInputError(
            f"{path} has a table on several sheets ({', '.join(tables)}); keep one."
        )
    title = max(headers, key=headers.__getitem__)
    return islice(enumerate(sheets[title], start=1), -headers[title][2], None)
