"""Dates, times of day and durations as people write them."""

import re
from collections.abc import Callable

import polars as pl

from gpuforest.cli.cells import by_distinct, factorize

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MICROSECONDS = 1_000_000
_FIRST_SHORT_YEAR = 69  # as in POSIX, two digits mean 1969 to 2068

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_D, _M, _Y = r"(?<d>\d\d?)", r"(?<m>\d\d?)", r"(?<y>\d{4}|\d\d)"
_FULL_Y, _NAME, _TH = r"(?<y>\d{4})", r"(?<m>\p{L}{3,9})\.?", r"(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CERTAIN = [
    rf"{_FULL_Y}[-/.]{_M}[-/.]{_D}",
    rf"{_D}\. ?{_M}\. ?{_FULL_Y}",  # nobody puts the month first between points
    r"(?<d>\d\d)\.(?<m>\d\d)\.(?<y>\d\d)",  # padded, unlike the version 1.2.10
    rf"{_WEEKDAY}{_D}{_TH}[-/ ]?{_NAME},?[-/ ]?{_Y}",
    rf"{_WEEKDAY}{_NAME}[- ]{_D}{_TH},?[- ]{_Y}",
    rf"{_FULL_Y}[- ]{_NAME}[- ]{_D}",
    rf"{_FULL_Y}年{_M}月{_D}日",
    rf"{_FULL_Y}-(?<m>0[1-9]|1[0-2])(?<d>)",  # a month stands for its first day
    rf"(?<m>{'|'.join(_MONTHS)})[- ]{_FULL_Y}(?<d>)",
]
_DOUBTFUL = {
    "dmy": [rf"{_D}[-/]{_M}[-/]{_Y}"],
    "mdy": [rf"{_M}[-/]{_D}[-/]{_Y}"],
    "ymd": [r"(?<y>\d\d)-(?<m>\d\d)-(?<d>\d\d)"],
}
_CLOCK = (
    r"(?:(?<days>\d+) days?,? )?(?<h>\d+):(?<m>[0-5]\d)(?::(?<s>[0-5]\d(?:[.,]\d+)?))?"
    r"\s?(?<half>[ap]m)?\s?(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zh>\d\d):?(?<zm>\d\d)?)?"
)
_CLOCK_AFTER_DAY = r"(?:[Tt]|,? +)\d\d?:.*$"


def looks_like_date(text: pl.Series) -> pl.Series:
    """Mark dates, and also what `date_reader` refuses, such as 30 February or "3. März 2024"."""
    days = text.str.to_lowercase().str.replace(_CLOCK_AFTER_DAY, "")
    patterns = "|".join([*_CERTAIN, *_DOUBTFUL["dmy"]])
    return days.str.contains(f"^(?:{re.sub(r'[?]<[dmy]>', '?:', patterns)})$")


def looks_like_duration(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.contains(f"^{_CLOCK}$")


def date_reader(text: pl.Series) -> Callable[[str], pl.Series]:
    """Return a function from an order to the instants in UTC, with null for other text."""
    day_text, clocks = text, pl.Series([0], dtype=pl.Duration("us"))
    if text.str.contains(":", literal=True).any():
        day_text = text.str.replace(_CLOCK_AFTER_DAY, "")
        clock_text = text.str.strip_prefix(day_text).str.strip_chars_start("Tt, ")
        clocks = read_durations(clock_text.replace("", "0:00"))
    distinct, places = factorize(day_text)
    return lambda order: _read_days(distinct, order).gather(places) + clocks


def read_durations(text: pl.Series) -> pl.Series:
    """Return the time since midnight, and null for other text. Hours may pass 24."""
    return by_distinct(text, _read_clocks)


def _read_days(text: pl.Series, order: str) -> pl.Series:
    year = pl.col("y").cast(pl.Int32, strict=False)
    century = pl.when(year < _FIRST_SHORT_YEAR).then(2000).when(year < 100).then(1900).otherwise(0)
    month, day = pl.col("m").replace(_MONTHS), pl.col("d").replace("", "1")
    iso = pl.concat_str(year + century, month, day, separator="-")
    text, spelled = text.str.to_lowercase(), text.clear(len(text))
    for pattern in _CERTAIN + _DOUBTFUL[order]:
        if spelled.has_nulls():
            parts = text.str.extract_groups(f"^{pattern}$").struct.unnest()
            spelled = spelled.fill_null(parts.select(iso).to_series())
    return spelled.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _read_clocks(text: pl.Series) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)

    half = pl.col("half")
    hours = pl.when(half.is_null()).then(part("h")).otherwise(part("h") % 12 + 12 * (half == "pm"))
    zone = (part("zh") * 60 + part("zm").fill_null(0)) * (1 - 2 * (pl.col("sign") == "-"))
    minutes = (part("days").fill_null(0) * 24 + hours) * 60 + part("m") - zone.fill_null(0)
    ticks = ((minutes * 60 + part("s").fill_null(0)) * _MICROSECONDS).round()
    parts = text.str.to_lowercase().str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    return parts.select(ticks.cast(pl.Int64, strict=False).cast(pl.Duration("us"))).to_series()
