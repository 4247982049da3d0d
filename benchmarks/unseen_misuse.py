"""Kinds of misuse that no training has, written as events for a real site's log."""

import numpy as np
import polars as pl

_CASES_OF_EACH = 12
_ACTIVE_DAYS = 25  # of the last 126 dates


class Victim:
    """One person on one date, with the site's earlier uses of objects."""

    def __init__(self, uses, user, day, rng):
        self.day, self.rng = day, rng
        self.past = uses.filter(pl.col("day") < day)
        self.own = self.past.filter(user=user)
        self.lately = self.own.filter(pl.col("day") >= day - pl.duration(days=126))
        self.usual = max(int(self.lately.group_by("day").agg(pl.col("target").n_unique())["target"].median()), 1)
        self.others = self.past.filter(~pl.col("target").is_in(self.own["target"].implode()))

    def events(self, targets, hours=None, days_later=0):
        hours = self.rng.choice(self.lately["time"].dt.hour().to_numpy(), len(targets)) if hours is None else hours
        seconds = (hours.astype(np.int64) + 24 * days_later) * 3600 + self.rng.integers(3600, size=len(targets))
        time = pl.lit(self.day).cast(pl.Datetime) + pl.duration(seconds=pl.Series(seconds))
        return pl.DataFrame({"target": targets}, {"target": pl.String}).with_columns(time=time)


def own_archive(victim):
    """A leaver goes once through everything that they ever worked on."""
    return victim.events(victim.own["target"].unique(maintain_order=True).head(1500))


def most_valuable(victim):
    """The objects that the site uses most, of those that are not theirs."""
    ranked = victim.others.group_by("target").len().sort("len", "target", descending=True)
    return victim.events(ranked["target"].head(max(2 * victim.usual, 20)))


def in_order(victim):
    """A script walks through names in their order."""
    names = victim.past["target"].unique().sort()
    return victim.events(
        names.slice(int(victim.rng.integers(max(len(names) - 40, 1))), 40),
        np.full(min(len(names), 40), victim.lately["time"].dt.hour().mode().min()),
    )


def round_the_clock(victim):
    """Stolen credentials fetch one or two recent objects every hour."""
    recent = victim.past["target"].tail(2000).sample(36, with_replacement=True, seed=int(victim.rng.integers(1 << 30)))
    return victim.events(recent, np.arange(36) % 24)


def escalating(victim):
    """Twice as much each day of what colleagues are working on right now."""
    live = victim.others["target"].reverse().unique(maintain_order=True)
    return pl.concat(victim.events(live.slice(2 << turn, 2 << turn), days_later=turn) for turn in range(5))


def fixation(victim):
    """The same three objects of someone else's, again and again, for a week."""
    few = (
        victim.others["target"]
        .tail(3000)
        .unique()
        .sort()
        .sample(3, with_replacement=True, seed=int(victim.rng.integers(1 << 30)))
    )
    return pl.concat(victim.events(few.to_list() * max(victim.usual, 5), days_later=turn) for turn in range(5))


KINDS = (own_archive, most_valuable, in_order, round_the_clock, escalating, fixation)


def add_cases(events, taken, seed):
    """Return the events with cases added, and their labels. No case is near the `user` and `day` of any in `taken`."""
    rng = np.random.default_rng(seed)
    uses = (
        events.with_columns(pl.col("target").str.split(";"), day=pl.col("time").dt.date())
        .explode("target")
        .sort("time", maintain_order=True)
    )
    days = uses.select("user", "day").unique().sort("user", "day")
    days = days.filter(pl.col("day").is_not_null().rolling_sum_by("day", "126d").over("user") > _ACTIVE_DAYS)
    busy = {(user, day.toordinal() + shift) for user, day in taken.iter_rows() for shift in range(-20, 21)}
    added, labels, wanted = [events], [], list(KINDS) * _CASES_OF_EACH
    for user, day in days[rng.permutation(days.height)].iter_rows():
        if wanted and (user, day.toordinal()) not in busy:
            kind = wanted.pop()
            case = kind(Victim(uses, user, day, rng)).with_columns(
                user=pl.lit(user), action=pl.lit(events["action"][0])
            )
            added.append(case[events.columns])
            labels += [(user, date, kind.__name__, len(wanted)) for date in case["time"].dt.date().unique()]
            busy |= {(user, day.toordinal() + shift) for shift in range(-20, 25)}
    return pl.concat(added).sort("time", maintain_order=True), pl.DataFrame(
        labels, taken.schema | {"scenario": pl.String, "case": pl.Int64}, orient="row"
    )
