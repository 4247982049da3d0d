"""Augmentation: copies of each insider's days, with the ordinary activity of another person, the donor, added.

A dozen insiders never show what the same attack looks like in someone who browses, mails or copies much more.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from feditd.detector.training.examples import LABELS, Examples
from feditd.detector.training.label_files import Labels
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations
from feditd.stream.baselines.peers import Peers
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY, Days
from feditd.stream.state.records import person_frame
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

_COPIES = 20  # of each insider
_MOST_COPIES = 600
_MOST_OTHER_DONORS = 200
_COPIES_AT_ONCE = 50
_OTHER_DAYS_SHARE = 0.2  # of an insider's days that are not malicious
# The chance of adding each group of the donor's sources. It is low for the last, where it would hide most attacks.
_CHANCES = {("web",): 0.8, ("mail",): 0.6, ("device", "file", "transfer"): 0.25}


@dataclass(frozen=True)
class Histories:
    """The whole past of a site's insiders, and of enough other people."""

    days: Days
    peers: Peers
    labels: Labels

    @staticmethod
    def of(corpus: Corpus, labels: Labels, examples: Examples) -> "Histories":
        """Read only people who are in `examples`."""
        kept = people_to_keep(examples.days)
        return Histories(Days.concat([share.days.only(kept) for share in corpus]), corpus.peers, labels)

    def overlay(self, examples: Examples, seed: int) -> Examples:
        """Return `examples` with copies of their insiders. Each copy has one donor, who is also among their people."""
        rng, keys = np.random.default_rng(seed), self.days.keys().join(examples.days, on="person", how="semi")
        malicious = self.labels.days.filter("malicious")
        own, lent = _dates(keys), _dates(keys.join(malicious, on=[*KEY], how="anti"))
        insiders = keys.join(malicious, on=[*KEY], how="semi")["person"].unique().sort().to_numpy()
        if not len(insiders) or not lent:
            return examples
        people = np.tile(rng.permutation(insiders), _COPIES)[:_MOST_COPIES].tolist()
        plans = [_plan(copy, person, own[person], lent, rng) for copy, person in enumerate(people)]
        batches = (plans[at : at + _COPIES_AT_ONCE] for at in range(0, len(plans), _COPIES_AT_ONCE))
        return Examples(examples.deviations, Examples.concat([self._copy(pl.concat(batch)) for batch in batches]))

    def _copy(self, plan: pl.DataFrame) -> Examples:
        """Each copy's number serves as its person id until it has been compared with its baseline."""
        own = plan.select(*KEY, "copy", date="day")
        lent = plan.select("copy", "behaviour", person="donor", day="lent_day", date="day").explode("behaviour")
        both = Days.merge([_moved(self.days, own), _moved(self.days, lent.drop_nulls())])
        plan = plan.join(self.labels.days.select(*LABELS), on=[*KEY], how="left")
        known = plan.drop_nulls("malicious").select(pl.col("copy").alias("person"), "day", "malicious")
        wanted = both.only(plan.filter(pl.col("drawn") | pl.col("malicious")).select("day", person="copy"))
        found = Examples.of(wanted, Baselines.of(both), self.peers, known, complete=self.labels.complete, cuts=0)
        names = plan.select("copy", "person", "donor").unique()
        days = found.days.rename({"person": "copy"}).join(names, on="copy", maintain_order="left").drop("copy")
        return Examples(Deviations(days, found.deviations.behaviours, found.deviations.cells))


def people_to_keep(days: pl.DataFrame) -> pl.DataFrame:
    """Choose whose histories are needed, given the `person` of some days and whether each is `malicious`."""
    people = days.group_by("person").agg(pl.col("malicious").any()).sort("person")
    insiders, others = (people.filter(malicious=kind)["person"] for kind in (True, False))
    return person_frame({*insiders[:_MOST_COPIES], *others[:_MOST_OTHER_DONORS]})


def _dates(keys: pl.DataFrame) -> dict[int, np.ndarray]:
    people = keys.sort(*KEY).partition_by("person", as_dict=True)
    return {person: rows["day"].to_numpy() for (person,), rows in people.items()}


def _plan(
    copy: int, person: int, dates: np.ndarray, lent: dict[int, np.ndarray], rng: np.random.Generator
) -> pl.DataFrame:
    """Pair each date with one of a donor's, walking those forwards, then backwards, so that habits change smoothly."""
    donor = int(rng.choice([other for other in lent if other != person] or [person]))
    there_and_back = np.append(lent[donor], lent[donor][::-1])
    sources = {source for group, chance in _CHANCES.items() if rng.random() < chance for source in group}
    return pl.DataFrame(
        {
            "day": dates,
            "lent_day": there_and_back.take(np.arange(len(dates)) + rng.integers(len(there_and_back)), mode="wrap"),
            "drawn": rng.random(len(dates)) < _OTHER_DAYS_SHARE,
        }
    ).with_columns(
        copy=pl.lit(copy, pl.Int64),
        person=pl.lit(person, pl.Int64),
        donor=pl.lit(donor, pl.Int64),
        behaviour=pl.lit([n for n, one in enumerate(BEHAVIOURS) if one.source in sources], pl.List(pl.UInt8)),
    )


def _moved(days: Days, moves: pl.DataFrame) -> Days:
    """Give the rows that match one of `moves` to its `copy`, on its `date`."""
    shared = [name for name in moves.columns if name in days.cells.columns]
    return Days(
        *(
            rows.join(moves, on=shared).with_columns(person="copy", day="date").select(rows.columns)
            for rows in days.frames
        )
    )
