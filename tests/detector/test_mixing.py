"""Copies of a site's insiders with other people's activity laid over them."""

import polars as pl
import pytest

from feditd.detector.training.label_files import Labels
from feditd.detector.training.mixing import Histories
from feditd.detector.training.train import gather
from feditd.simulator import Plan, simulate
from feditd.stream.days.corpus import Corpus
from feditd.stream.vocabulary.behaviours import NUMBER


@pytest.fixture(scope="module")
def examples():
    company = simulate(Plan(seed=5, people=6, days=50, insiders=0.5, volume=0.2, attacks_begin=(25, 30)))
    with Corpus([company.events], company.site) as corpus:
        people = pl.Series([corpus.identities.person(user) for user in company.malicious["user"]], dtype=pl.Int64)
        days = company.malicious.select("scenario", person=people, day=pl.col("day").cast(pl.Int32), malicious=True)
        labels = Labels(days, complete=True)
        gathered = gather(corpus, labels)
        return Histories.of(corpus, labels, gathered).overlay(gathered, seed=0)


def counts(examples):
    days = examples.days.with_row_index("row").filter(partial=False)
    return days.join(examples.deviations.behaviours, on="row")["person", "day", "malicious", "behaviour", "count"]


def test_a_copy_keeps_its_label_and_its_logons_and_only_gains_activity(examples):
    both = counts(examples.copies).join(counts(examples), on=["person", "day", "behaviour"], suffix="_before")
    gained = pl.col("count").cast(pl.Int64) - pl.col("count_before")

    assert both["malicious"].any()
    assert both["malicious"].equals(both["malicious_before"])
    assert both.select((gained >= 0).all() & (gained > 0).any()).item()
    assert both.filter(gained > 0, behaviour=NUMBER["logon"]).is_empty()


def test_someone_held_out_is_in_no_copy_not_even_as_a_donor(examples):
    held = examples.copies.days["donor"][0]
    copies = examples.where(pl.col("person") != held).copies

    assert 0 < len(copies) < len(examples.copies)
    assert held not in {*copies.days["person"], *copies.days["donor"]}
