"""Dates, times of day and durations as people write them.

NumPy reads ISO timestamps, `strptime` dates in digits, and dateutil those that name their month.
Each would also take text that is no date, so a pattern first decides who is asked.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from operator import getitem

import numpy as np

from gpuforest.inputs.objects import factorize
from gpuforest.inputs.shapes import find_shapes
from gpuforest.inputs.values import DAY, NAIVE, ZONED, Numbers, add_exactly, read_numbers

DATE_ORDERS = ("dmy", "mdy", "ymd")
_NANOSECONDS = 10**9
EPOCH_DAY = date(1970, 1, 1).toordinal()
_YEARS_AHEAD = 10  # a training year of two digits seldom lies further in the future
_LONGEST_TERM = 30  # unless the years run on from today, as those of loans do
_CLEARLY_NEARER = 20  # years

ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_D, _Y, _TH = r"(?:[0-2]?\d|3[01])", r"(?:\d{4}|\d\d)", r"(?:st|nd|rd|th|\.)?"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WHOLE_MONTHS = (
    "january|february|march|april|june|july|august|sept|september|october|november|december"
)
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
NAMES = f"{_MONTHS}|{_WEEKDAYS}"
_MONTH = rf"(?:{_MONTHS})[a-z]{{0,6}}\.?"
_WEEKDAY = re.compile(rf"(?:{_WEEKDAYS})[a-z]*,? ", re.IGNORECASE)
# Each with the order of its fields, or with None if that is a matter of convention.
_IN_DIGITS = {
    re.compile(rf"\d{{4}}[-/.年]\d\d?[-/.月]{_D}日?"): "ymd",
    re.compile(rf"{_D}\. ?\d\d?\. ?\d{{4}}"): "dmy",  # nobody puts the month first between points
    re.compile(r"[0-3]\d\.[01]\d\.\d\d"): "dmy",  # padded, unlike the version 1.2.10
    re.compile(rf"{_D}[-/]{_D}[-/]{_Y}|\d\d-[01]\d-[0-3]\d"): None,
    re.compile(r"[12]\d{3}-(?:0[1-9]|1[0-2])"): "ym",  # a month stands for its first day
}
_IN_WORDS = re.compile(
    rf"{_D}{_TH}[-/ ]?{_MONTH},?[-/ ]?{_Y}|{_MONTH}[- ]{_D}{_TH},?[- ]{_Y}"
    rf"|\d{{4}}[- ]{_MONTH}[- ]{_D}|(?:{_MONTHS}|{_WHOLE_MONTHS})\.?[- ]\d{{4}}"
)
_IN_OTHER_WORDS = re.compile(rf"{_D}\.?[- ][^\W\d]{{3,9}}\.?[- ](?:19|20)\d\d")
_ANY_DAY = re.compile("|".join(p.pattern for p in (*_IN_DIGITS, _IN_WORDS, _IN_OTHER_WORDS)))
_CLOCK_AFTER_DAY = re.compile(r"(?:[Tt]|,? +)(?=\d\d?:)")
_CLOCK = re.compile(
    r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?"
    r"\s?([ap]m)?\s?(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)


class DoubtfulCentury(ValueError):
    """Its argument is the place of a cell whose year has two digits."""


def is_date(cell: str) -> bool:
    """Also true of what `date_reader` refuses, such as 30 February or "3. März 2024"."""
    return bool(_ANY_DAY.fullmatch(cell[_split(cell)[0]].lower()))


def is_duration(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell.lower()))


def date_reader(cells: Sequence[str], years: tuple[int, int] | None) -> Callable[[str], Numbers]:
    """Return a function from an order to the instants, with NaN for other text.

    years: the first and the last of the training rows, or None if these are the training rows.
    """
    shapes, shape_of = find_shapes(cells)
    if iso := _read_iso(cells, shapes):
        return lambda _: iso
    halves = np.array(list(map(_split, shapes)), object).reshape(-1, 2)[shape_of].T.tolist()
    days, day_of = factorize(list(map(getitem, cells, halves[0])))
    days = [day.lower() for day in days]
    seconds, fractions, zones = _read_clocks(list(map(getitem, cells, halves[1])))

    def read(order: str) -> Numbers:
        try:
            midnights = _count_days([_read_day(day, order) for day in days], years) * DAY
        except DoubtfulCentury as doubt:
            raise DoubtfulCentury(int(np.argmax(day_of == doubt.args[0]))) from None
        return add_exactly("time", midnights[day_of] + seconds, fractions)._replace(zones=zones)

    return read


def duration_reader(cells: Sequence[str]) -> Callable[[str], Numbers]:
    """A time of day is the time since midnight. Hours may pass 24."""
    durations = add_exactly("duration", *_read_clocks(list(cells))[:2])
    return lambda _: durations


def _read_iso(cells: Sequence[str], shapes: list[str]) -> Numbers | None:
    """Read the commonest spelling in bulk."""
    zone = next((zone for zone in ("Z", "+00:00") if cells and cells[0].endswith(zone)), "")
    if cells and all(x.endswith(zone) and ISO.fullmatch(x.removesuffix(zone)) for x in shapes):
        cells = [cell.removesuffix(zone) for cell in cells] if zone else cells
        with suppress(ValueError):
            return read_numbers(np.array(cells, "M8[us]"))._replace(zones=0 if zone else NAIVE)
    return None


def _split(cell: str) -> tuple[slice, slice]:
    """Return where the day is, and where the time of day."""
    start = weekday.end() if (weekday := _WEEKDAY.match(cell)) else 0
    gap = _CLOCK_AFTER_DAY.search(cell, start)
    end, clock = gap.span() if gap else (len(cell), len(cell))
    return slice(start, end), slice(clock, None)


def _read_day(text: str, order: str) -> tuple[date | None, bool]:
    """Return the day, if there is one, and whether its century is only a guess."""
    is_short = not re.search(r"\d{4}", text)
    with suppress(ValueError, OverflowError):
        for pattern, own_order in _IN_DIGITS.items():
            if pattern.fullmatch(text):
                fields = own_order or order
                if not own_order and order == "ymd" and not re.fullmatch(r"\d\d-\d\d-\d\d", text):
                    break
                spelt = " ".join(f"%{f}" for f in fields).replace("y", "y" if is_short else "Y")
                return datetime.strptime(" ".join(re.findall(r"\d+", text)), spelt), is_short
        if _IN_WORDS.fullmatch(text):
            from dateutil.parser import parse  # which few tables need

            words = " ".join(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", text)))
            return parse(words, default=datetime(2000, 1, 1)), is_short
    return None, False


def _count_days(days: list[tuple[date | None, bool]], years: tuple[int, int] | None) -> np.ndarray:
    """Return days since 1970, with each year of two digits in its century."""
    short = {day.year % 100 for day, is_short in days if day and is_short}
    centuries = _near(short, *years) if years else _in_one_run(short)
    counts = np.full(len(days), np.nan)
    for i, (day, is_short) in enumerate(days):
        if day and is_short and day.year % 100 not in centuries:
            raise DoubtfulCentury(i)
        if day:
            with suppress(ValueError):  # 29 February 1900
                year = centuries[day.year % 100] if is_short else day.year
                counts[i] = date(year, day.month, day.day).toordinal() - EPOCH_DAY
    return counts


def _in_one_run(short: set[int]) -> dict[int, int]:
    """Place years in the hundred that end soon. A run across that end is kept in one piece."""
    last = date.today().year + _YEARS_AHEAD
    placed = {year: last - (last - year) % 100 for year in short}
    run = sorted(placed.values()) or [last]
    unused, widest_gap = 100 - (run[-1] - run[0]), np.diff(run).max(initial=0)
    if unused > _YEARS_AHEAD and 3 * unused >= 2 * widest_gap:
        return placed
    return _around_gap(sorted(short))


def _around_gap(short: list[int]) -> dict[int, int]:
    """End the run at its one wide gap, unless births of long ago fit as well as distant terms."""
    now, gaps = date.today().year, np.diff(short, append=short[0] + 100)
    last = now + 49 - (now + 49 - short[gaps.argmax()]) % 100
    placed = {year: last - (last - year) % 100 for year in short}
    is_clear = np.count_nonzero(2 * gaps > gaps.max()) == 1 and min(placed.values()) <= now
    return placed if is_clear and last <= now + _LONGEST_TERM else {}


def _near(short: set[int], first: int, last: int) -> dict[int, int]:
    """Place each year among the training years or near them, if just one century does that."""
    placed = {}
    for year in short:
        options = range(first - 200 + (year - first) % 100, last + 200, 100)
        (gap, best), (next_gap, _), *_ = sorted((max(first - y, y - last, 0), y) for y in options)
        if next_gap - gap >= (_CLEARLY_NEARER if gap else 1):
            placed[year] = best
    return placed


def _read_clocks(clocks: list[str]) -> tuple[np.ndarray, np.ndarray, int]:
    """Return whole seconds in UTC with NaN for other text, their fractions, and Numbers.zones."""
    distinct, places = factorize(clocks)
    seconds, fractions, zones = np.array(list(map(_read_clock, distinct))).reshape(-1, 3).T
    return seconds[places], fractions[places], int(np.bitwise_or.reduce(zones.astype(int)))


def _read_clock(text: str) -> tuple[float, float, int]:
    if not (found := _CLOCK.fullmatch(text.lower() or "0:00")):
        return np.nan, 0, 0
    days, hours, minutes, seconds, digits, half, utc, sign, *zone = found.groups("")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    offset = int(sign + "1") * (int(zone[0]) * 60 + int(zone[1] or 0)) if sign else 0
    whole = ((int(days or 0) * 24 + hour) * 60 + int(minutes) - offset) * 60 + int(seconds or 0)
    zones = ZONED if offset else 0 if utc or sign else NAIVE
    return whole, int(digits[:9].ljust(9, "0")) / _NANOSECONDS, zones
