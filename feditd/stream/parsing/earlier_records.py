"""What earlier records of a source said, for a record that does not name its account or is one row of a mail.

This is kept in memory and is bounded. Without it, a record is read as it stands.
"""

import itertools
import threading

import polars as pl

from feditd.stream.vocabulary.behaviours import MASS_MAIL_RECIPIENTS

MOST_KEYS = 100_000
MOST_MAIL_ROWS = 50_000
_NAMES = pl.Schema({"key": pl.String, "seconds": pl.Int64, "name": pl.String})
_MAIL_ROWS = pl.Schema({"mail": pl.String, "recipient": pl.String})
_ID = "id:"  # starts a key that always stands for the same account, so that a later record may tell it too


class EarlierRecords:
    """Several threads may share one."""

    def __init__(self) -> None:
        self._names: dict[str, tuple[int, str]] = {}
        self._mail_rows = _MAIL_ROWS.to_frame()
        self._lock = threading.Lock()

    def recall(self, wanted: pl.DataFrame, told: pl.DataFrame) -> pl.Series:
        """Remember `told`, and return the name that each `key` of `wanted` had at its `seconds`, or null.

        `told` has a `key`, `seconds` and `name`. An id stands for the same account whenever that was told.
        """
        told = told.sort("seconds", maintain_order=True)
        keys = wanted["key"].drop_nulls().unique()
        latest = told.filter(told["key"].is_last_distinct())
        with self._lock:
            known = [(key, *self._names[key]) for key in keys.to_list() if key in self._names]
            news = zip(latest["key"].to_list(), latest.drop("key").iter_rows(), strict=True)
            self._names.update({key: new for key, new in news if new[0] >= self._names.get(key, new)[0]})
            if len(self._names) > MOST_KEYS:
                by_age = sorted(self._names.items(), key=lambda item: item[1][0], reverse=True)
                self._names = dict(itertools.islice(by_age, MOST_KEYS // 2))
        names = wanted["key"].clear(wanted.height)
        if keys.is_empty():
            return names
        told = pl.concat([pl.DataFrame(known, _NAMES, orient="row"), told.filter(pl.col("key").is_in(keys.implode()))])
        told = told.with_columns(seconds=pl.when(pl.col("key").str.starts_with(_ID)).then(0).otherwise("seconds"))
        asked, told = (
            rows.sort("seconds", maintain_order=True) for rows in (wanted.with_row_index().drop_nulls(), told)
        )
        found = asked.join_asof(told, on="seconds", by="key", check_sortedness=False).sort("index")
        return names.scatter(found["index"], found["name"])

    def join_mail(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Given a `mail` and a `recipient` in each row, return `recipients` for the first row of each mail, else null.

        Rows of a mail that came earlier are counted already. The rest are an event only if they add a domain or make it
        mass mail, and that event has all recipients so far. Rows that come again give the same result again.
        """
        rows = rows.with_columns(pl.col("recipient").str.to_lowercase())
        with self._lock:
            is_earlier = self._mail_rows["mail"].is_in(rows["mail"].drop_nulls().implode())
            known = pl.concat([self._mail_rows.filter(is_earlier), rows.drop_nulls()]).unique(maintain_order=True)
            self._mail_rows = pl.concat([self._mail_rows.filter(~is_earlier), known]).tail(MOST_MAIL_ROWS)
        known = known.with_columns(place=pl.int_range(pl.len()).over("mail"))
        here = (
            known.join(rows, _MAIL_ROWS.names(), "semi")
            .group_by("mail")
            .agg(start=pl.min("place"), end=pl.max("place"))
        )
        start, is_new = pl.col("start").first(), pl.col("place") >= pl.col("start")
        mails = (
            known.join(here, "mail", maintain_order="left")
            .filter(pl.col("place") <= pl.col("end"))
            .with_columns(
                adds=is_new & pl.struct("mail", pl.col("recipient").str.extract("[^@]*$", 0)).is_first_distinct()
            )
            .group_by("mail")
            .agg(
                recipients=pl.col("recipient"),
                first_new=pl.col("recipient").filter(is_new).first(),
                counts=pl.col("adds").any() | (start < MASS_MAIL_RECIPIENTS) & (pl.len() >= MASS_MAIL_RECIPIENTS),
            )
        )
        counts = pl.col("counts") & pl.col("mail").is_first_distinct()
        return rows.join(mails, "mail", "left", maintain_order="left").select(
            recipients=pl.when(counts).then(pl.col("recipients").list.join(";")),
            id=pl.concat_str("mail", "first_new", separator="/"),
            is_part=(~counts).fill_null(False) & pl.col("counts").is_not_null(),
        )
