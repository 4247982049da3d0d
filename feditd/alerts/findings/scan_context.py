"""What rules see of a corpus beside its days' behaviours, and its findings about addresses."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from feditd.alerts.findings.addresses import address_finding
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.rules import Context, Rules
from feditd.alerts.rules.history import History
from feditd.alerts.rules.sharing import USES, VALUE_KEY, totals_of, uses_of, with_sharing
from feditd.dates import to_date
from feditd.stream.days.corpus import Corpus, Share
from feditd.stream.identity.accounts import SERVICE
from feditd.stream.rules.matches import Matches


class ScanContext:
    def __init__(self, corpus: Corpus, rules: Rules) -> None:
        """Goes through the corpus once, since a share's findings depend on the sign-ins of all the others."""
        self._corpus = corpus
        self.names = {person: account.removeprefix(SERVICE) for person, account in corpus.accounts.items()}
        parts = [USES.to_frame()]
        if any(matches.rows.height for matches in corpus.matches):
            for share, matches in zip(corpus, corpus.matches, strict=True):
                parts.append(uses_of(matches, self._without_sharing(share, matches).read_history))
        self._uses = pl.concat(parts)
        self._totals, self._hits = rules.match_addresses(totals_of(self._uses))

    def __iter__(self) -> Iterator[tuple[Share, Context]]:
        for share, matches in zip(self._corpus, self._corpus.matches, strict=True):
            theirs = self._uses.join(matches.rows, on="person", how="semi")
            yield share, self._without_sharing(share, matches)._replace(uses=with_sharing(theirs, self._totals))

    def address_findings(self, people: set[int] | None) -> list[dict[str, Any]]:
        """Return those that concern any of `people`, or all. Each names the accounts concerned."""
        raised = self._totals.filter("raised")
        uses = self._uses.join(raised, on=[*VALUE_KEY], how="semi").rows_by_key([*VALUE_KEY], named=True)
        found = []
        for totals in raised.iter_rows(named=True):
            value, day = key = totals["value"], totals["day"]
            if people is None or any(use["person"] in people for use in uses[key]):
                own = {"id": finding_id(*key), "address": self._corpus.matches.failing_addresses[value]}
                own |= {"day": to_date(day).isoformat()}
                accounts = {
                    name: sorted(self.names[use["person"]] for use in uses[key] if bool(use["failures"]) == failed)
                    for name, failed in (("accounts_failed", True), ("accounts_passed", False))
                }
                found.append(own | address_finding(totals, self._hits[key]) | {"flagged": False} | accounts)
        return found

    def _without_sharing(self, share: Share, matches: Matches) -> Context:
        return Context(self._corpus.identities, matches, lambda _: History.of(share.days.keys(), matches))
