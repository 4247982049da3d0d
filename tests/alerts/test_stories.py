"""The stories of `make bench-stories`, as far as rules decide them."""

import polars as pl

from benchmarks.stories.attacks import ATTACKS
from benchmarks.stories.company import write_company
from benchmarks.stories.day import DOMAIN
from benchmarks.stories.twins import TWINS
from feditd.config import load_site
from feditd.stream.parsing.files import Logs
from tests.sign_ins import scanned


def test_rules_alone_catch_most_stories_and_no_twin(starter, tmp_path):
    stories = write_company(tmp_path, seed=2, others=0, weeks=5)
    site = load_site(tmp_path / "site.toml")
    events = pl.concat(batch.events for batch in Logs([tmp_path / "logs"], site).batches())
    found = {(subject.removesuffix(f"@{DOMAIN}"), day) for subject, day in scanned(events, starter, site)}
    raised = {story.name for story in stories if (story.user, str(story.day)) in found}

    assert raised & TWINS.keys() == set()
    assert len(raised) >= 0.8 * len(ATTACKS)
