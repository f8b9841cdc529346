"""Name a table's columns, and tell the time from the measurements."""

import re
from numbers import Integral

import numpy as np

from .cells import DATE, kinds, numbers_of, seconds_of
from .sheets import Table

TIME = re.compile(
    r"(?i)(t|(elapsed|relative|clock|date)[ _]?time|time|timestamp|elapsed|seconds?|secs?|millis|"
    r"zeit|temps|tiempo|tempo|tijd)([ _]?(s|ms|us|sec|seconds|stamp|t|in \w+))?( *[(\[/].*|\.\d+)?"
)
UNIT = re.compile(r"[(\[].*[)\]]|([kcmµμun]?[smgVAN]|rad|deg|sec|°C?|%|Hz|-)([/*^]\S*)?|")
COUNTER = re.compile(
    r"(?i)|#|n|i|no\.?|nr\.?|id|idx|index|(row|frame|sample|line|column|unnamed).*"
)


def names_of(above: list[list[str]], used: list[int], width: int) -> list[str]:
    """The heading: the nearest row that names a time, or else that names the columns at all."""
    rows = [row + [""] * (width - len(row)) for row in above if "n" not in kinds(row)]
    rows = [row for row in rows[::-1] if not any(row[width:]) and all(row[j] for j in used[1:])]
    rows = [row for row in rows if any(row) and not re.match(r"\w+=|.*,.*,", row[0])]
    rows.sort(key=lambda row: (not any(map(TIME.fullmatch, row)), all(map(UNIT.fullmatch, row))))
    names = [name or f"column {j}" for j, name in enumerate((rows or [[""] * width])[0][:width])]
    return [f"{n}.{names[:j].count(n)}" if n in names[:j] else n for j, n in enumerate(names)]


def check_width(table: Table) -> None:
    """Refuse a cell beyond the heading, which a stray decimal comma would make."""
    for row in [row for row in table.above if len(row) > 1 and "n" not in kinds(row)][-1:]:
        beyond = table.cells.loc[:, len(row) :].notna().any(axis=1)
        if beyond.any() and (beyond.mean() < 0.5 or TIME.fullmatch(row[0])):
            raise ValueError(
                f"line {beyond.idxmax()} has more cells than the heading; mend it, or pass columns="
            )


class Columns:
    """The columns of a table, known by their positions. `clocks` reads clock times as well."""

    def __init__(self, table: Table, clocks: bool, dayfirst: bool | None) -> None:
        self.cells = cells = table.cells
        self.used = used = [j for j in cells if cells[j].notna().any()]
        width = max([used[-1] + 1, *(len(row) for row in table.above[-1:] if used[1:])])
        self.names = names = names_of(table.above, used, width)
        self.values = {j: numbers_of(cells[j], table.decimal) for j in used}
        texts = [j for j in used if clocks and self.values[j].isna().all()]
        for j in texts:
            before = cells[max(j - 1, 0)].astype(str)  # the date may have a column of its own
            dated = j > 0 and before.str.fullmatch(DATE, na=False)[cells[j].notna()].all()
            self.values[j] = seconds_of(before + " " + cells[j] if dated else cells[j], dayfirst)
        self.steps = {j: np.diff(v.dropna()) for j, v in self.values.items() if v.notna().any()}
        self.rising = [j for j, step in self.steps.items() if (step >= 0).all() and step.any()]
        self.counters = [
            j for j in self.rising if (self.steps[j] == 1).all() and COUNTER.fullmatch(names[j])
        ]
        times = [j for j in texts if j in self.steps]
        times += [j for j in self.steps if TIME.fullmatch(names[j]) and j not in times]
        # A column called T may be a temperature.
        self.times = [j for j in times if j in self.rising or names[j][:2].strip("(_ [") != "T"]

    def position(self, key: str | int, argument: str) -> int:
        """The column at this position or with this name; letter case and a unit may be left out."""
        names = self.names
        if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
            return int(key) % len(names)
        if isinstance(key, str):
            folded = [name.casefold() for name in names]
            bare = [re.sub(r" *[(\[].*", "", name) for name in folded]
            for spellings, word in ((names, key), (folded, key.casefold()), (bare, key.casefold())):
                if spellings.count(word) == 1:
                    return spellings.index(word)
        raise ValueError(f"{argument} names {key!r}; choose one of {names}, or a position from 0")

    def the_time(self) -> int:
        """The column that is named like a time, or else the one that rises."""
        rising = [j for j in self.rising if j not in self.counters and len(self.steps) > 1]
        found = sorted(self.times or rising, key=lambda j: -self.values[j].count())
        # Runs side by side may repeat the same times.
        if not found or any((self.values[j] - self.values[found[0]]).dropna().any() for j in found):
            raise ValueError(
                f"cannot tell which of {[self.names[j] for j in found or self.used]} is the time; "
                "pass time= with a name or position, or rate= and columns= if the file has no times"
            )
        return found[0]

    def measurements(self, clock: int | None, one_run: bool) -> list[int]:
        """All but times, counters and labels. `one_run` stops at the next column of times."""
        # A column of labels or dates is no measurement; one that mostly starts with digits is.
        digits = rf"(?!{DATE})[-+−]?[.,]?\d"
        chosen = [
            j
            for j in self.used
            if j not in [clock, *self.times, *self.counters]
            and (j in self.steps or self.cells[j].dropna().str.match(digits).mean() > 0.5)
        ]
        if one_run and clock is not None and clock in self.times and len(self.times) > 1:
            end = min((j for j in self.times if j > clock), default=len(self.names))
            return [j for j in chosen if clock < j < end] or chosen
        return chosen

    def check_cells(self, chosen: list[int], clock: int | None) -> None:
        """Every filled cell must be a number, and every filled row must have a time."""
        wanted = chosen if clock is None else [*chosen, clock]
        if not chosen or not set(wanted) <= set(self.used):
            filled = [self.names[j] for j in self.used]
            raise ValueError(
                f"only {filled} hold data; pass time= or rate=, and columns=, to match"
            )
        for j in wanted:
            needed = self.cells[wanted if j == clock else [j]].notna().any(axis=1)
            if (bad := needed & ~np.isfinite(self.values[j])).any():
                cell = str(self.cells[j].dropna().get(bad.idxmax(), ""))
                raise ValueError(
                    f"line {bad.idxmax()}, column {self.names[j]!r}: cannot read {cell!r} as "
                    f"a {'time' if j == clock else 'number'}; mend the cell, or choose with "
                    "columns= or lines=(first, last)"
                )
