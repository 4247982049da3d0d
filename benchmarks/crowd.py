"""Large simulated sites, made quickly: one company, each of whose people stands for many."""

import dataclasses

import polars as pl

from feditd.simulator import simulate
from feditd.stream.events import as_json_lines

COMPANY_PEOPLE = 250


def company_of(plan):
    """Everyone in the site's own time zone, so that copies of a person need no settings of their own."""
    company = simulate(dataclasses.replace(plan, people=COMPANY_PEOPLE))
    return company.site.model_copy(update={"people": {}}), company.events


def multiplied(events, copies, first=0):
    """Return the events of `copies` of each person, named NAME-0 and so on, in time order."""
    every = events.join(pl.DataFrame({"copy": range(first, first + copies)}), how="cross")
    return every.with_columns(user=pl.format("{}-{}", "user", "copy"), id=pl.format("{}-{}", "id", "copy")).drop("copy")


def records(events):
    return as_json_lines(events).cast(pl.Binary).to_list()


def site_text(site):
    return (
        f'timezone = "{site.timezone}"\n'
        f"internal_domains = {list(site.internal_domains)}\ncompetitor_domains = {list(site.competitor_domains)}\n"
    )
