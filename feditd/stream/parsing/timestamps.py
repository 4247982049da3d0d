"""Dates and times, as logs and people spell them."""

import calendar
import re
import time as system

import polars as pl

from feditd.config import DateOrder
from feditd.dates import DAY_S
from feditd.errors import InputError

_EARLIEST, _LATEST = 631_152_000, 7_258_118_400  # the years 1990 and 2200
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_MONTHS |= {name.lower(): number for number, name in enumerate(calendar.month_name) if name} | {"sept": 9}
_COMPACT = r"^((?:19|20|21)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d):?(\d\d):?(\d\d))?($|[z+.-])"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.\s])\s*(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]+"
    r"(?P<c>\d{1,4})(?:(?:[t_,\s]+|\s+(?:at|@)\s+)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<east_hours>\d\d):?(?P<east_minutes>\d\d)?)?)?$"
)
# Spellings that are put into one that `_PARTS` reads: compact, C's and `date`'s, Apache's, and .NET's.
_REWRITES = (
    (_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}${7}"),
    (r"^([a-z]{3} [a-z]{3} +\d+) (\d+:\d\d:\d\d(?: utc| gmt| [+-]\d{4})?) (\d{4})$", "${1} ${3} ${2}"),
    (r"^\[?(\d+/[a-z]{3}/\d{4}):([^\]]*)\]?$", "${1} ${2}"),
    (r"^/date\((\d+)[^)]*\)/$", "${1}"),
)
# `strptime` is lax, and would read 03/13/20209:30:00. So that a time never depends on which code path its batch
# takes, it is used only for these shapes, which `_PARTS` reads alike.
_CLOCK = "[0-9]{1,2}:[0-9]{2}:[0-5][0-9]"
_OFFSET = "(?:Z|[+-](?:0[0-9]|1[0-7])(?::?[0-5][0-9])?)"
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]+)?Z$"
_DASHED_SHAPE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]" + _CLOCK + rf"(?:\.[0-9]+)?(?: ?{_OFFSET})?$"
_SLASHED_SHAPE = "^[0-9]{1,2}/[0-9]{1,2}/[0-9]{4} " + _CLOCK + "$"
_C_SHAPE = "^[A-Za-z]{3} [A-Za-z]{3} +[0-9]{1,2} " + _CLOCK + " [0-9]{4}$"
_YEARLESS = r"^[A-Za-z]{3} +[0-9]{1,2} [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$"
_COMMON = {
    **{f"%Y-%m-%d{mark}%H:%M:%S{end}": _DASHED_SHAPE for end in ("", "%.f%#z", "%.f") for mark in "T "},
    "%a %b %d %H:%M:%S %Y": _C_SHAPE,
}
_PLAIN = "%Y-%m-%dT%H:%M:%S"
_CLOCKS_DIFFER_S = 2 * DAY_S
_SLASHED = {"month-first": "%m/%d/%Y %H:%M:%S", "day-first": "%d/%m/%Y %H:%M:%S"}
# Any text that holds a time whose year is not first.
MAY_SHOW_ORDER = r"(?-u)\b\d\d?[-/.\s\\]+\d\d?[-/.,\s\\]+\d\d(?:\d\d)?[Tt_,\sa@]+\d\d?[:.]\d\d"
_ASK = 'set date_order = "month-first" or "day-first" in the site file'


class Times:
    """Reads the times of one source, and remembers whether its dates put the month or the day first."""

    def __init__(
        self,
        configured: DateOrder | None,
        usual: DateOrder | None = None,
        *,
        clock: bool = True,
        learn: bool = True,
        until: float | None = None,
    ) -> None:
        """`usual` is the format's own order, which holds unless the dates show otherwise.

        In a stream, where no record may change how another is read, pass `learn=False`.
        A date without a year lies in the twelve months before `until`, or before now.
        """
        self._learns = learn and not configured
        self._usual = usual
        self._order = configured if learn else configured or usual
        self._clock = clock
        self._until = until

    def read(self, text: pl.Series) -> pl.DataFrame:
        """Return `time` in seconds and `zoned`, or a `fault` that follows the value in a message.

        Raises `InputError` if these dates contradict the order in which earlier ones were read.
        """
        time, zoned = self._read_common(text)
        read = time.is_between(_EARLIEST, _LATEST).fill_null(False)
        times = time.to_frame("time").with_columns(zoned=zoned, fault=pl.lit(None, pl.String))
        if read.all():
            return times
        others = text.filter(~read).unique().to_frame("text")
        others = others.hstack((self.read if read.any() else self._read_any)(others["text"]))
        slow = text.to_frame("text").join(others, "text", "left", nulls_equal=True, maintain_order="left")
        return times.select(pl.when(read).then(name).otherwise(slow[name]) for name in times.columns)

    def _read_common(self, text: pl.Series) -> tuple[pl.Series, bool]:
        """Quickly read those that are spelt like the first, if that is a common spelling. Say if it has a zone."""
        sample = text.drop_nulls().head(1)
        order = self._order or self._usual
        if not self._clock or sample.is_empty():
            return text.clear(len(text)).cast(pl.Int64), False
        if sample.str.contains(_ISO).item():
            return _strptime(text.str.head(19), _PLAIN, text.str.contains(_ISO)), True
        if re.fullmatch(r"[0-9]{9,}(\.[0-9]+)?", sample.item()):
            return text.cast(pl.Float64, strict=False).to_frame("n").select(_epoch(pl.col("n"))).to_series(), True
        if order and "/" in sample.item():
            time = _strptime(text, _SLASHED[order], text.str.contains(_SLASHED_SHAPE))
            if not time.has_nulls():
                self._order = order
                return time, False
        spelling = next((spelling for spelling in _COMMON if not _strptime(sample, spelling).has_nulls()), _PLAIN)
        return _strptime(text, spelling, text.str.contains(_COMMON[spelling])), spelling.endswith("z")

    def _with_year(self, text: pl.Series) -> pl.Series:
        """Syslog writes no year."""
        yearless = text.str.contains(_YEARLESS)
        if not yearless.any():
            return text
        latest = (self._until or system.time()) + _CLOCKS_DIFFER_S
        year, stamp = system.gmtime(latest).tm_year, pl.col("text")
        dated = [stamp.str.replace(r" (\d\d:)", f" {year - back} ${{1}}") for back in (0, 1)]
        past = dated[0].str.to_datetime("%b %d %Y %H:%M:%S%.f", strict=False).dt.epoch("s") <= latest
        choice = pl.when(~yearless).then(stamp).when(past).then(dated[0]).otherwise(dated[1])
        return text.to_frame("text").select(choice).to_series()

    def _read_any(self, text: pl.Series) -> pl.DataFrame:
        yearless, text = text.str.contains(_YEARLESS), self._with_year(text)
        tidy = pl.col("text").str.to_lowercase()
        for spelling, rewritten in _REWRITES:
            tidy = tidy.str.replace(spelling, rewritten)
        parts = (
            text.to_frame("text")
            .with_columns(text=tidy.str.strip_suffix(" ::"))
            .with_columns(pl.col("text").str.extract_groups(_PARTS).struct.unnest())
            .with_columns(
                number=pl.col("text").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False),
                either_way=pl.col("a").str.contains(r"^\d\d?$") & pl.col("b").str.contains(r"^\d+$"),
            )
            .with_columns(month_first=_date("a", "b", "c"), day_first=_date("b", "a", "c"))
        )
        self._learn_order(parts.filter("either_way"))

        month_first, day_first = pl.col("month_first"), pl.col("day_first")
        either = {"month-first": month_first, "day-first": day_first}.get(
            self._order or "",
            pl.when((month_first == day_first).fill_null(True))
            .then(pl.coalesce(month_first, day_first))
            .when(pl.col("mark") == ".")
            .then(day_first),
        )
        date = (
            pl.when("either_way")
            .then(either)
            .when(pl.col("a").str.contains(r"^\d{4}$"))
            .then(_date("b", "c", "a"))
            .otherwise(pl.coalesce(month_first, day_first))
        )
        number = pl.col("number")
        serial = ((number - _SPREADSHEET_DAYS_BEFORE_1970) * DAY_S).round()
        parts = parts.with_columns(date=date, epoch=_epoch(number), seconds=_seconds() if self._clock else pl.lit(0))
        date, epoch = pl.col("date"), pl.col("epoch")
        midnight = date.cast(pl.Int64) * DAY_S
        written = midnight + pl.col("seconds")
        times = parts.with_columns(time=pl.coalesce(_plausible(written), epoch, _plausible(serial)).cast(pl.Int64))
        ambiguous = pl.col("either_way") & date.is_null() & month_first.is_not_null() & day_first.is_not_null()
        return times.select(
            "time",
            zoned=pl.any_horizontal(pl.col("utc", "sign").is_not_null(), epoch.is_not_null()),
            fault=pl.when(pl.col("time").is_not_null())
            .then(None)
            .when(ambiguous)
            .then(pl.lit(f"could be month first or day first; {_ASK}"))
            .when(yearless)
            .then(pl.lit("is no date of the last twelve months; set syslog_until in the site file"))
            .when(_plausible(midnight).is_not_null() & pl.col("hour").is_null())
            .then(pl.lit("has no time of day"))
            .otherwise(pl.lit("is not a date")),
        )

    def _learn_order(self, dates: pl.DataFrame) -> None:
        if not self._learns or dates.is_empty():
            return
        lead = (dates["day_first"].null_count() - dates["month_first"].null_count()) / dates.height
        # A few contrary rows are mistakes; only a large share overrides the format or the rows before.
        margin = 0.1 if self._order or self._usual else 0
        shown: DateOrder | None = "month-first" if lead > margin else "day-first" if lead < -margin else None
        if self._order and shown and shown != self._order:
            raise InputError(f"earlier dates were read {self._order}, but later ones are {shown}; {_ASK}")
        dotted: DateOrder | None = "day-first" if (dates["mark"] == ".").all() else None
        self._order = self._order or shown or dotted or self._usual


def _strptime(text: pl.Series, spelling: str, trusted: pl.Series | None = None) -> pl.Series:
    time = text.str.to_datetime(spelling, time_unit="ms", strict=False, cache=False).dt.epoch("s")
    return time if trusted is None or trusted.all() else time.set(~trusted.fill_null(False), None)


def _epoch(number: pl.Expr) -> pl.Expr:
    """Seconds, or thousandths, millionths or billionths of them: only one gives a plausible year."""
    return pl.coalesce(_plausible((number / 1000**unit).floor()) for unit in range(4)).cast(pl.Int64)


def _plausible(seconds: pl.Expr) -> pl.Expr:
    return pl.when(seconds.is_between(_EARLIEST, _LATEST)).then(seconds)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _date(month: str, day: str, year: str) -> pl.Expr:
    month_number = pl.col(month).replace_strict(_MONTHS, default=_number(month), return_dtype=pl.Int64)
    century = pl.when(_number(year) >= 100).then(0).when(_number(year) >= 90).then(1900).otherwise(2000)
    spelt = pl.format("{}-{}-{}", _number(year) + century, month_number, _number(day))
    return spelt.str.to_date("%Y-%m-%d", strict=False)


def _seconds() -> pl.Expr:
    """Seconds from the date's midnight in UTC, or on the wall clock where no offset is written."""
    hour, minute, second = _number("hour"), _number("minute"), _number("second").fill_null(0)
    half = pl.col("half")
    real = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute <= 59) & (second <= 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    east = (_number("east_hours") * 3600 + _number("east_minutes").fill_null(0) * 60).fill_null(0)
    east = pl.when(pl.col("sign") == "-").then(-east).otherwise(east)
    return pl.when(real & (east.abs() <= 18 * 3600)).then(hour * 3600 + minute * 60 + second.clip(0, 59) - east)
