"""Giving a company's planned events the files, colleagues, programs and sites that its people share."""

import numpy as np
import polars as pl

from feditd.simulator.activities import DOMAIN
from feditd.simulator.objects import Catalogue
from feditd.simulator.person import JOB_EPISODES, PRYING

_EXTENSIONS = ("docx", "xlsx", "pdf", "pptx")
_TARGETS = {
    "documents": pl.format("projects/{}/report-{}.{}", "container", "object", "extension"),
    "colleagues": pl.format(f"colleague{{}}@{DOMAIN}", "object"),
    "programs": pl.format("app{}.exe", "object"),
    "sites": pl.format("https://site-{}.example/", "object"),
}


def shared_targets(log: pl.DataFrame, roles: list[str], days: int, rng: np.random.Generator) -> pl.Series:
    """Return `target`, replaced for the events whose activity is `shared`. `log` is in order of `number` and time."""
    targets = log["target"].clone()
    places = {role: rng.random() for role in sorted(set(roles))}
    teams = np.array([places[role] for role in roles])
    for name, pattern in _TARGETS.items():
        uses = log.with_row_index().filter(shared=name)
        if uses.is_empty():
            continue
        kind = str(rng.choice(["documents", "cases"], p=[0.8, 0.2])) if name == "documents" else "fixed"
        catalogue = Catalogue.draw(
            rng, days, len(roles), uses.height / days, "documents" if name == "sites" and rng.random() < 0.5 else kind
        )
        objects = catalogue.choose(rng, uses["number"].to_numpy(), teams, uses["day"].to_numpy())
        # Most insiders take what they come across, and not what they work on.
        attacking = (uses["episode"].is_not_null() & ~uses["episode"].is_in(JOB_EPISODES)).to_numpy()
        attacking = attacking & (
            (rng.random(len(roles)) < 0.6)[uses["number"].to_numpy()] | uses["episode"].eq_missing(PRYING).to_numpy()
        )
        objects = np.where(attacking, rng.integers(len(catalogue.born), size=len(objects)), objects)
        # Some logs name each file in a way that never recurs.
        unique = name == "documents" and rng.random() < 0.25
        named = pl.DataFrame(
            {
                "object": np.arange(len(objects)) if unique else objects,
                "container": catalogue.containers[objects] * (not unique),
                "extension": pl.Series(_EXTENSIONS).gather(objects % len(_EXTENSIONS)),
            }
        )
        names = named.select(pattern).to_series()
        if name == "documents":
            names = (f"https://files.{DOMAIN}/" + names).zip_with(uses["action"] == "download", names)
        targets.scatter(uses["index"], names)
    return targets
