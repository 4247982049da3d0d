"""An act is an event once it is known whose it is, on which local day, and which behaviours it shows."""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from feditd.site import Site
from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.categories import PROXY_WORDS, Categories
from feditd.stream.events import Action
from feditd.stream.identity import Identities

EVIDENCE_TEXT = ("id", "host", "address", "target")
EVIDENCE_CHARS = 300

ACT = pl.Schema(
    {
        "position": pl.Int64,  # within its origin
        "person": pl.Int64,
        "day": pl.Int32,  # the person's local date, in days since 1970
        "second": pl.Int32,  # on their wall clock
        "behaviours": pl.UInt64,  # one bit each
        "fingerprint": pl.UInt64,  # of the event's id and action; null without an id
        "size": pl.Int64,
        "live": pl.Boolean,  # false in a backfill
        "machine_mark": pl.UInt32,
        "address_mark": pl.UInt32,
        "subject_mark": pl.UInt32,
        "action": Action,
    }
    | dict.fromkeys(EVIDENCE_TEXT, pl.String)
)

_WEB = ("web_visit", "upload", "download")
_FILES = ("file_read", "file_write", "file_copy", "upload", "download")
_HOST_OF_URL = r"^(?:[a-zA-Z]+://)?(?:[^/@?#]*@)?([^/:?#\\\s]+)"
_RECIPIENT_KINDS = ("outside", "personal", "competitor")


class Classifier:
    """Turns events into acts, each by itself: the result never depends on what else is in the batch."""

    def __init__(self, site: Site, identities: Identities) -> None:
        self._zone = site.timezone
        self._categories = Categories(site)
        self.identities = identities

    def classify(self, events: pl.DataFrame, *, live: bool | pl.Series = True) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the acts in the order of `events`, and the accounts seen (`user`, `person`)."""
        accounts = self.identities.resolve(events["user"].unique())
        events = events.join(accounts, on="user", how="left", maintain_order="left").with_row_index("row")
        for detail in (self._web, self._mail, _files, _programs):
            events = events.join(detail(events), on="row", how="left", maintain_order="left")
        bits = (
            pl.when(behaviour.test).then(pl.lit(1 << number, pl.UInt64)).otherwise(pl.lit(0, pl.UInt64))
            for number, behaviour in enumerate(BEHAVIOURS)
        )
        local = self._local_time(accounts["zone"].unique().to_list())
        mark = self.identities.marks
        host, address = mark(events["host"]), mark(events["address"])
        subject = events.select(pl.coalesce("site", "competitor", "personal", "outside", "program")).to_series()
        acts = events.with_columns(local=local).select(
            "person",
            "action",
            pl.col(EVIDENCE_TEXT).str.head(EVIDENCE_CHARS),
            position="line",
            day=(pl.col("local") // 86_400).cast(pl.Int32),
            second=(pl.col("local") % 86_400).cast(pl.Int32),
            behaviours=pl.sum_horizontal(bits),
            fingerprint=_fingerprints(events),
            size=pl.col("size").fill_null(0),
            live=pl.lit(live),
            machine_mark=host.fill_null(address),
            address_mark=address.fill_null(host),
            subject_mark=mark(subject),
        )
        return acts.select(ACT.names()), accounts.select("user", "person")

    def _local_time(self, zones: list[str]) -> pl.Expr:
        wall = pl.from_epoch("time")
        # An hour that a clock change skips is read by the offset before the change.
        zoned = pl.coalesce(
            (wall - pl.duration(hours=back))
            .dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null")
            .dt.epoch("s")
            + 3600 * back
            for back in (0, 2)
        )
        local = pl.col("time")
        for zone in zones:
            instant = pl.col("time") if zone == self._zone else pl.when("zoned").then("time").otherwise(zoned)
            there = pl.from_epoch(instant).dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("s")
            elsewhere = (pl.col("zone") == zone) & (pl.col("zoned") | (zone != self._zone))
            local = pl.when(elsewhere).then(there).otherwise(local)
        return local

    def _web(self, events: pl.DataFrame) -> pl.DataFrame:
        visits = events.filter(pl.col("action").is_in(_WEB)).select(
            "row", "category", host=pl.col("target").str.extract(_HOST_OF_URL)
        )
        places = visits.select("host", "category").unique()
        places = places.with_columns(
            site=pl.col("host").str.to_lowercase().str.strip_prefix("www.").str.strip_suffix(".")
        )
        listed = pl.Series([site and self._categories.of_site(site) for site in places["site"]], dtype=pl.String)
        places = places.with_columns(listed=listed).with_columns(
            site_kind=pl.coalesce(
                pl.when(pl.col("listed").is_in(["internal", "competitor"])).then("listed"),
                *(pl.when(pl.col("category").str.contains(words)).then(pl.lit(k)) for k, words in PROXY_WORDS.items()),
                "listed",
            ).cast(pl.Enum(["internal", "private_mail", *PROXY_WORDS]))
        )
        return visits.join(places, on=["host", "category"], nulls_equal=True).select("row", "site", "site_kind")

    def _mail(self, events: pl.DataFrame) -> pl.DataFrame:
        found = pl.col("target").str.extract_all(r"[\w.+'-]*@[\w.-]+")
        recipients = events.filter(pl.col("action") == "mail_send").select("row", mailbox=found).explode("mailbox")
        recipients = recipients.drop_nulls().with_columns(
            domain=pl.col("mailbox").str.extract("@(.*)").str.to_lowercase()
        )
        kinds = {domain: self._categories.of_recipient(domain) for domain in recipients["domain"].unique()}
        kind = pl.col("domain").replace_strict(kinds, default=None, return_dtype=pl.String)
        flags = {f"to_{name}": pl.col("kind") == name for name in _RECIPIENT_KINDS}
        return (
            recipients.with_columns(kind=kind)
            .with_columns(
                **flags, **{kind: pl.when(pl.col("kind") == kind).then("mailbox") for kind in _RECIPIENT_KINDS}
            )
            .group_by("row")
            .agg(pl.col(*flags).any(), pl.col(_RECIPIENT_KINDS).min(), recipients=pl.len())
            # Mail whose recipients are not logged is still mail.
            .join(events.filter(pl.col("action") == "mail_send").select("row"), on="row", how="right")
            .with_columns(pl.col(*flags).fill_null(False))
        )


def first_deliveries(acts: pl.DataFrame) -> pl.DataFrame:
    """Drop each act whose id came earlier in `acts` with the same person, day and action."""
    fingerprint = pl.col("fingerprint")
    if acts.select(fingerprint.drop_nulls().n_unique() == fingerprint.count()).item():
        return acts
    return acts.filter(fingerprint.is_null() | pl.struct("person", "day", "fingerprint").is_first_distinct())


def _files(events: pl.DataFrame) -> pl.DataFrame:
    # A bare web address ends in its top-level domain, which is no file's extension.
    is_site = pl.col("action").is_in(_WEB) & pl.col("target").str.contains(r"^(?:[a-zA-Z]+://[^/]*|[^/\\]*\.com)$")
    extension = pl.col("target").str.extract(r"^[^?]*\.(\w{1,4})(?:\?.*)?$").str.to_lowercase()
    return events.filter(pl.col("action").is_in(_FILES)).select("row", extension=pl.when(~is_site).then(extension))


def _programs(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(pl.col("action") == "process_start").select(
        "row", program=pl.col("target").str.extract(r"([^/\\]+)$")
    )


def _fingerprints(events: pl.DataFrame) -> pl.Series:
    # Polars' own hash may change between its releases, and these are stored.
    ids = events["id"].fill_null("").cast(pl.Binary).to_list()
    hashes = pl.Series(np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids)))
    # CERT's ids are unique only within one file, so the action is part of what makes two events the same.
    action = pl.col("action").to_physical().cast(pl.UInt64)
    return events.select(pl.when(pl.col("id").is_not_null()).then(action.xor(hashes))).to_series()
