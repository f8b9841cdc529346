"""Find the table in a text file or a workbook."""

import csv
import io
import re
import zipfile
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from .cells import EMPTY, decimal_of, kinds

MAX_BYTES = 200e6
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251", "cp932"]
COMMENT = re.compile(r"\s*#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # no spreadsheet error
SUMMARY = "total|sum|mean|average|min|max|std|count|end|note|export"
FOOTER = re.compile(rf"(?i){COMMENT.pattern}|\W*({SUMMARY})")


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # by line number and position
    above: list[list[str]]  # the rows before them
    decimal: str
    left_out: list[str]  # the lines before and after that hold any text


def text_of(path: Path, sheet: str | None) -> str:
    """The file as text. A workbook's sheet becomes lines with tabs."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path.name} is over 200 MB, the limit; export a part of it")
    if zipfile.is_zipfile(path) and "xl/workbook.xml" in zipfile.ZipFile(path).namelist():
        if sum(part.file_size for part in zipfile.ZipFile(path).infolist()) > MAX_BYTES:
            raise ValueError(f"{path.name} unpacks to over 200 MB, the limit; export a part of it")
        book = pd.read_excel(path, None, header=None, dtype=object, engine="openpyxl")
        filled = [name for name, cells in book.items() if len(cells) > 1]
        chosen = [name for name in filled if sheet in (None, name)]
        if len(chosen) != 1:
            raise ValueError(f"{path.name} has data on the sheets {filled}; choose one with sheet=")
        return book[chosen[0]].to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    text = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best()
    if text is None or "\0" in str(text):
        raise ValueError(f"{path.name} is neither text nor .xlsx; save it as one of those")
    return re.sub(r"\r+\n|\r", "\n", str(text))


def split(line: str, separator: str) -> list[str]:
    if separator == " ":  # a unit in brackets belongs to the word before it
        return [w.strip('"') for w in re.findall(r'"[^"]*"|\S+(?: [(\[]\S*[)\]])?', line)]
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def separator_of(lines: list[str], decimal: str | None) -> str:
    """The separator that leaves the most clean numbers in the later `lines`."""
    sample = [line for line in lines[len(lines) // 2 :] if line.strip()][-60:]

    def score(separator: str) -> tuple[bool, float]:
        rows = [split(line, separator) for line in sample]
        letters = "".join(map(kinds, rows))
        splits = 2 * sum(len(row) > 1 for row in rows) > len(rows) and "n" in letters
        return splits, splits * letters.count("n") / (len(letters) - letters.count("_") or 1)

    for separator in "\t;|":  # these never stand inside a number
        if score(separator)[0]:
            return separator
    best = max(", ", key=score)
    if not score(best)[0]:
        return ";"
    if best == "," and all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE].*)?)?\s*", row) for row in sample):
        # 12,5 is one number or two. A heading of one word, or a row with no comma, settles it.
        heading = [line for line in lines if re.search(r"[^\W\deE]", line)][-1:]
        if decimal == "," or any("," not in line for line in heading):
            return ";"
        firsts = np.array([int(row.split(",")[0]) for row in sample])
        if decimal is None and not heading and not (np.diff(firsts) > 0).all():
            raise ValueError(f'{sample[0]!r} may be one number or two; pass decimal="," or "."')
    return best


def uncommented(line: str) -> str:
    return "" if COMMENT.match(line) else line


def first_row(rows: list[str]) -> int:
    """Where the data begin, given the `kinds` of each line's cells."""
    later = zip_longest(*rows[len(rows) // 2 :])
    numeric = {j for j, column in enumerate(later) if column.count("n") >= column.count("w")}

    def is_data(row: str) -> bool:
        letters = "".join(letter for j, letter in enumerate(row) if j in numeric).replace("_", "")
        return letters[:1] == "n" or letters.count("n") > letters.count("w") + 1

    data = [i for i, row in enumerate(rows) if is_data(row)]
    if not data:
        raise ValueError("found no rows of numbers; pass lines=(first, last) to say where they are")
    # A numeric line is a setting if a heading follows it closely, or if it tops a single column.
    width = max(len(rows[i].rstrip("_")) for i in data[1:] or data)
    above = rows[: data[min(2, len(data) - 1)]]
    headings = [i for i, row in enumerate(above) if row.count("w") >= width and "n" not in row]
    settings = len(rows[data[0]].rstrip("_")) > width == 1 and len(data) > 2
    start = next(i for i in data[settings:] if i > max(headings, default=-1))
    # A damaged first row stays in the table, where it will be reported.
    while headings and "n" in rows[start - 1] and len(rows[start - 1].rstrip("_")) == width > 1:
        start -= 1
    return start


def cells_of(body: list[str], first: int, separator: str, decimal: str) -> pd.DataFrame:
    """The cells of the lines `body`, which are numbered from `first`."""
    widest = max(len(line.split(separator.strip(" ") or None)) for line in body)
    cells = pd.read_csv(
        io.BytesIO("\n".join([*body, ""]).encode()), sep=separator.replace(" ", r"\s+"),
        names=range(widest), na_values=list(EMPTY), skipinitialspace=True, skip_blank_lines=False,
        decimal=decimal, low_memory=False,
    )  # fmt: skip
    cells.index += first
    for j in cells.select_dtypes(exclude="number"):
        stripped = cells[j].dropna().astype(str).str.strip()
        cells[j] = stripped.mask(stripped.isin(EMPTY))
    counts = cells.notna().sum(axis=1)
    if separator == " " and counts[counts > 0].nunique() > 1:
        short = counts[(counts > 0) & (counts != counts.mode().max())].index[0]
        raise ValueError(
            f"line {short} has a different number of cells, and spaces cannot show which is empty; "
            "write NaN in it, or pass lines=(first, last)"
        )
    return cells


def table_of(text: str, lines: tuple[int, int] | None, decimal: str | None) -> Table:
    """The table in `text`. `lines` and `decimal` are as for `read_recording`."""
    every = text.rstrip("\n").split("\n")
    first, last = lines or (1, len(every))
    every = every[:last]
    head = every[first - 1 : first + 999]
    separator = separator_of(head, decimal)
    found = first_row([kinds(split(uncommented(line), separator)) for line in head])
    start, stop = first - 1 if lines else found, len(every)
    while not lines and (
        "n" not in kinds(split(every[stop - 1], separator)) or FOOTER.match(every[stop - 1])
    ):
        stop -= 1
    body = [uncommented(line) for line in every[start:stop]]
    decimal = decimal or decimal_of([c for line in body[:1000] for c in split(line, separator)])
    marks = "#% " if separator == " " else "# "  # a heading may be written as a comment
    return Table(
        cells_of(body, start + 1, separator, decimal),
        [split(line.lstrip(marks), separator) for line in every[:start]],
        decimal,
        [line.strip() for line in every[:start] + every[stop:] if re.search(r"\w", line)],
    )
