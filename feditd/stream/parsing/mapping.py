"""From a format's fields to checked events."""

import re
from functools import cache

import numpy as np
import polars as pl

from feditd.stream.columnar.distinct import distinct, each_distinct, spread
from feditd.stream.events import (
    ACTIONS,
    EVENT,
    EVENT_FIELDS,
    IGNORED,
    MAX_FIELD_CHARS,
    REJECTED,
    WITH_DOMAIN,
    Action,
    Batch,
)
from feditd.stream.formats import Format
from feditd.stream.formats.base import NOBODY, without_sender
from feditd.stream.identity.accounts import SERVICE, Accounts, guests_own
from feditd.stream.parsing.columns import columns_of
from feditd.stream.parsing.earlier_records import EarlierRecords
from feditd.stream.parsing.timestamps import Times

MOST_REPEATS = 1000  # of one line
_REPEATS_IN_A_FLOOD = 10  # if a batch's lines stand for more than `_FLOOD` events, and this many for each line
_FLOOD = 10_000
_WORDS = [field.name for field in EVENT_FIELDS if field.kind == "word"]
_COUNTS = {field.name: field.expected for field in EVENT_FIELDS if field.kind == "count"}
_CUT = {field.name: field.max_chars for field in EVENT_FIELDS if field.cut}
_KNOWN_ACTIONS = {action: action for action in ACTIONS}
_FAILED = dict.fromkeys(("failure", "failed", "fail", "denied", "blocked"), True)
_FAILED |= dict.fromkeys(("success", "succeeded", "ok", "allowed", "unknown"), False)
_NOT_KNOWN = r"(?i)^(?:[-\u2013\u2014?]+|#?n[/.]?a\.?|nan|nil|none|null|\(null\)|unknown|undefined|not available)$"
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")


def to_events(
    format: Format, records: pl.DataFrame, times: Times, accounts: Accounts, earlier: EarlierRecords
) -> Batch:
    """Map records (`line`, `text`, and each field under its name with a leading dot) to events."""
    raw = columns_of(format, records)
    seconds, zoned, fault = times.read(raw["time"])
    # Kibana writes `Mar 2, 2026 @ 09:30:00` in its user's time zone, whatever the log's own times were.
    is_utc = raw["utc"] & ~raw["time"].str.contains("@", literal=True).fill_null(False) if raw["utc"].any() else False
    raw = raw.with_columns(fault, seconds=seconds, zoned=zoned | is_utc)
    if raw["recall"].count() or raw["remember"].count():
        raw = _with_recalled_users(raw, format, accounts, earlier)
    users, places = distinct(raw["user"])
    if any("#" in user for user in users):
        users = [*map(guests_own, users)]
        raw = raw.with_columns(user=spread(users, places))
    raw = raw.hstack([spread([*map(_user_fault, users)], places).alias("user_fault")])
    reasons = [raw["ignored"], spread([*map(accounts.why_ignored, users)], places)]
    reasons.append(each_distinct(raw["user_domain"], lambda domain: accounts.why_ignored(f"{domain}\\")))
    if "kind" in format.columns:
        reasons += _vendor_reasons(raw, accounts)
    ignored = IGNORED.to_frame()
    if reasons := [reason for reason in reasons if reason.null_count() < raw.height]:
        reason = pl.select(pl.coalesce(reasons)).to_series()
        ignored, raw = raw.select("line", reason=reason).drop_nulls(), raw.filter(reason.is_null())
    if raw["mail"].null_count() < raw.height:
        raw, parts = _with_whole_mails(raw, earlier)
        ignored = pl.concat([ignored, parts]).sort("line", maintain_order=True)

    raw = raw.with_columns(
        raw[name].str.head(limit)
        for name, limit in _CUT.items()
        if raw[name].null_count() < raw.height and (raw[name].str.len_bytes() > limit).any()
    )
    numbers = {name: _whole_number(raw[name]) for name in _COUNTS}
    raw = raw.with_columns(
        pl.when(~pl.col(name).str.contains(_NOT_KNOWN)).then(name)
        for name, number in numbers.items()
        if number.null_count() > raw[name].null_count()
    )
    read = raw.with_columns(
        known_action=each_distinct(raw["action"], lambda text: _KNOWN_ACTIONS.get(_word(text)), Action),
        failed=each_distinct(raw["outcome"], lambda text: _FAILED.get(_word(text)), pl.Boolean),
        blocked=each_distinct(raw["outcome"], lambda text: _word(text) == "blocked" or None, pl.Boolean),
        **{name: each_distinct(raw[name], _word) for name in _WORDS},
        **{f"{name}_number": number for name, number in numbers.items()},
    )
    faulty = read.select(_may_be_faulty()).to_series()
    rejected = REJECTED.to_frame()
    if faulty.item():
        problem = pl.coalesce(pl.when(test).then(message) for test, message in _checks())
        read = read.with_columns(reason=problem)
        rejected, read = read[REJECTED.names()].drop_nulls("reason"), read.filter(pl.col("reason").is_null())
    events = read.with_columns(
        time="seconds",
        action="known_action",
        failed=pl.col("failed").fill_null(False),
        **{name: f"{name}_number" for name in _COUNTS},
    )
    if events["actor_type"].null_count() < events.height:
        # The account alone decides whose an event is, so it must tell a program from a person of the same name.
        named = pl.lit(SERVICE) + pl.col("user").str.strip_prefix(SERVICE)
        events = events.with_columns(user=pl.when(pl.col("actor_type").is_null()).then("user").otherwise(named))
    if events["repeats"].null_count() < events.height:
        events = _repeated(events)
    return Batch(events[EVENT.names()], rejected, ignored)


def _with_recalled_users(
    raw: pl.DataFrame, format: Format, accounts: Accounts, earlier: EarlierRecords
) -> pl.DataFrame:
    own = pl.when(pl.col("actor_type").is_null()).then(WITH_DOMAIN).otherwise(SERVICE + pl.col("user"))
    name = pl.coalesce("remembered", own)
    told = raw.select(
        key=pl.when(pl.col("ignored").is_null()).then("remember"), seconds="seconds", name=name
    ).drop_nulls()
    if told["key"].str.contains("\n", literal=True).any():
        told = told.with_columns(pl.col("key").str.split("\n")).explode("key")
    told = told.filter(each_distinct(told["name"], accounts.why_ignored).is_null())
    recalled = earlier.recall(raw.select(key="recall", seconds="seconds"), told)
    if recalled.null_count() == raw.height:
        return raw
    return raw.with_columns(
        user=recalled.fill_null(raw["user"]),
        user_domain=pl.when(recalled.is_null()).then("user_domain"),
        actor_type=pl.when(recalled.is_null() | recalled.str.starts_with(SERVICE)).then("actor_type"),
        ignored=pl.col("ignored").fill_null(pl.when(recalled == NOBODY).then(pl.lit(format.if_nobody))),
    )


def _with_whole_mails(raw: pl.DataFrame, earlier: EarlierRecords) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give each mail's first row all its recipients. Return its other rows as ignored."""
    mail = pl.when(pl.col("seconds").is_not_null()).then(pl.concat_str("mail", "user", separator="/"))
    recipients, ids, is_part = earlier.join_mail(raw.select(mail=mail, recipient="target"))
    target = without_sender(pl.lit(recipients), pl.col("user")).str.head(MAX_FIELD_CHARS["target"])
    whole = raw.with_columns(target=target.fill_null(pl.col("target")), id=ids.str.tail(MAX_FIELD_CHARS["id"]))
    return whole.filter(~is_part), raw.filter(is_part).select("line", reason=pl.lit("another recipient of one mail"))


def _repeated(events: pl.DataFrame) -> pl.DataFrame:
    """A short line must not become events without bound."""
    repeats = events["repeats"].cast(pl.Float64, strict=False).fill_null(1).clip(1, MOST_REPEATS).cast(pl.Int64)
    if repeats.sum() > max(_FLOOD, _REPEATS_IN_A_FLOOD * events.height):
        repeats = repeats.clip(1, _REPEATS_IN_A_FLOOD)
    return events[np.repeat(np.arange(events.height), repeats.to_numpy())]


def _vendor_reasons(raw: pl.DataFrame, accounts: Accounts) -> list[pl.Series]:
    """A vendor logs much that is no person's activity, so such records are ignored and not rejected."""
    unmapped = raw.select(kind=pl.when(pl.col("action").is_null()).then("kind")).to_series()
    senders = raw.select(pl.when(pl.col("action") == "mail_send").then("user")).to_series()
    return [
        each_distinct(unmapped, lambda kind: f"'{_CONTROL.sub('?', kind[:60])}' is not an activity that is counted"),
        each_distinct(senders, lambda sender: "mail from outside" if accounts.is_outsider(sender) else None),
        *raw.select(
            user=pl.when(pl.col("user").is_null()).then(pl.lit("names no account")),
            action=pl.when(pl.col("action").is_null()).then(pl.lit("names no activity")),
        ),
    ]


def _user_fault(user: str) -> str | None:
    if "\ufffd" in user:
        return "the user is not UTF-8 text; set encoding in the site file"
    return "the user holds a control character" if _CONTROL.search(user) else None


@cache
def _may_be_faulty() -> pl.Expr:
    """A quick test of the whole batch, so that `_checks` only runs if some record may fail."""
    pairs = {"action": "known_action", "outcome": "failed"} | {name: f"{name}_number" for name in _COUNTS}
    return pl.any_horizontal(
        pl.col("seconds", "user", "action").has_nulls(),
        pl.col("user_fault").count() > 0,
        *(pl.col(text).count() > pl.col(read).count() for text, read in pairs.items()),
        *(pl.col(name).str.len_bytes().max() > limit for name, limit in MAX_FIELD_CHARS.items()),
    )


@cache
def _checks() -> list[tuple[pl.Expr, pl.Expr]]:
    """Each fault that a record can have and the message for it, the most useful first."""

    def unread(column: str, read: str, problem: str) -> tuple[pl.Expr, pl.Expr]:
        message = pl.format("{} '{}' {}", pl.lit(column), excerpt(column), pl.lit(problem))
        return pl.col(column).is_not_null() & pl.col(read).is_null(), message

    return [
        *((pl.col(name).is_null(), pl.lit(f"has no {name}")) for name in ("time", "user", "action")),
        (pl.col("fault").is_not_null(), pl.format("'{}' {}", excerpt("time"), "fault")),
        (pl.col("user_fault").is_not_null(), pl.col("user_fault")),
        unread("action", "known_action", f"is none of {', '.join(ACTIONS)}"),
        unread("outcome", "failed", "is neither success nor failure"),
        *(unread(name, f"{name}_number", f"is not {expected}") for name, expected in _COUNTS.items()),
        *(
            (pl.col(name).str.len_chars() > limit, pl.lit(f"{name} is longer than {limit:,} characters"))
            for name, limit in MAX_FIELD_CHARS.items()
        ),
    ]


def excerpt(column: str) -> pl.Expr:
    """The start of a value, safe to quote in a message."""
    return pl.col(column).str.head(60).str.replace_all(r"\p{Cc}", "?")


def _word(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.lower())


def _whole_number(text: pl.Series) -> pl.Series:
    """Read `25830`, `25,830`, `25.830`, `25 830`, `25830.00` or `2.583E+04`. Three decimals are thousands."""
    number = text.cast(pl.Int64, strict=False)
    if number.null_count() > text.null_count():
        digits = text.str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"[.,'’\s](\d{3})", "${1}")  # noqa: RUF001
        rounded = (
            text.str.extract(r"^\d(?:[.,]\d+)?[eE]\+?\d+$", 0).str.replace(",", ".").cast(pl.Float64, strict=False)
        )
        number = digits.cast(pl.Int64, strict=False).fill_null(rounded.round().cast(pl.Int64, strict=False))
    if number.null_count() == len(number):
        return number
    return number.set(~number.is_between(0, 1 << 50).fill_null(True), None)
