"""The coordinator: it runs the rounds and adds up the sites' updates. It holds no group key."""

import hashlib
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.coordinator.polling import Polling
from feditd.federation.coordinator.recovery import next_round
from feditd.federation.coordinator.sites import Sites
from feditd.federation.coordinator.state import CoordinatorState, Outcome, Schedule
from feditd.federation.coordinator.unmasking import Unmasking
from feditd.federation.coordinator.upgrades import plan_round
from feditd.federation.crypto.endorsements import is_endorsed, with_endorsements
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Link, Member
from feditd.federation.protocol.messages import Hello, ModelCheckpoint, ProtocolError, Refusal, Sync, Train
from feditd.federation.protocol.terms import Charter

log = logging.getLogger(__name__)

_ROUNDS_LISTED = 200


class Coordinator:
    def __init__(
        self,
        charter: Charter,
        schedule: Schedule,
        link: Link,
        members: Callable[[], Mapping[str, Member]],
        state: CoordinatorState,
        save: Callable[[CoordinatorState], None],
        seed: int | None = None,
        revoke: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`revoke` takes a name out of `members`, when the sites know of a revocation that a restore has undone."""
        self.state = state
        self._charter = charter
        self._schedule = schedule
        self._save = save
        self._sites = Sites(link, schedule, members, random.Random(seed), members())  # noqa: S311 (no secret)
        self._polling = Polling(charter, self._sites, state, save, revoke)

    def poll_sites(self) -> dict[str, Hello]:
        """Poll the sites, renew the group key if its holders changed, and return those that are up to date."""
        return self._polling.poll()

    def can_start(self, present: Mapping[str, Hello]) -> bool:
        return sum(not hello.abstains for hello in present.values()) >= self._charter.terms.cohort

    def hold_round(self, present: Mapping[str, Hello]) -> Outcome:
        """Hold one round among the sites from `poll_sites`. Its number is stored first, so none is used twice."""
        outcome = Outcome(next_round(self.state, present), time.time(), [], {})
        self.state.rounds = [*self.state.rounds[-_ROUNDS_LISTED:], outcome]
        self._save(self.state)
        log.info("round %d begins", outcome.round)
        try:
            checkpoint, agreeing = self._agree(self._collect(outcome, present), present, outcome)
        except ProtocolError as error:
            log.warning("round %d failed: %s", outcome.round, error)
            self.state.rounds[-1] = replace(outcome, failure=str(error))
            self._save(self.state)
            self._polling.tell_ends(present)
        else:
            log.info("round %d is agreed, from %s", outcome.round, ", ".join(outcome.contributors))
            self.state.rounds[-1], self.state.checkpoint = replace(outcome, failure=None), checkpoint
            self._save(self.state)
            self._sites.ask(Sync(None, replace(checkpoint, sealed=b"")), agreeing)
        self._sites.ask(messages.SiteNotice(outcome.refusals), outcome.refusals)
        return self.state.rounds[-1]

    def _collect(self, outcome: Outcome, present: Mapping[str, Hello]) -> messages.Open:
        if not self.state.grant:
            raise ProtocolError("too few sites have verified each other's keys")
        able = sorted(site for site, hello in present.items() if not hello.abstains)
        sampled = self._sites.random.sample(able, min(len(able), self._schedule.sample))
        train = plan_round(self.state, outcome.round)
        if self._charter.terms.encryption == "secagg":
            unmasking = Unmasking(self._charter, self._sites, train, outcome.refusals)
            request = unmasking.exchange_keys(sampled)
            total = unmasking.unmask(self._add(request, request.train, request.shares, outcome, len(sampled)))
        else:
            total = self._add(train, train, sampled, outcome, len(sampled))
        members = self._sites.read_members()
        if any(site not in members for site in self.state.holders):
            raise ProtocolError("a holder of the group key was revoked meanwhile")
        return replace(total, refusals=dict(outcome.refusals))

    def _add(
        self, request: messages.Request, train: Train, asked: Collection[str], outcome: Outcome, sampled: int
    ) -> messages.Open:
        keys = self._sites.keys
        aggregation = Aggregation(self._charter, train, {site: keys[site] for site in asked})
        updates, refusals = aggregation.check_updates(self._sites.ask(request, asked))
        outcome.contributors.extend(sorted(receipt.site for update in updates for receipt in update.receipts))
        outcome.refusals.update({refusal.site: refusal.reason for refusal in refusals})
        if len(outcome.contributors) < max(self._charter.terms.cohort, sampled * self._schedule.quorum):
            raise ProtocolError(f"{len(outcome.contributors)} of {sampled} sites contributed, which is no quorum")
        return aggregation.add(updates)

    def _agree(
        self, total: messages.Open, sites: Collection[str], outcome: Outcome
    ) -> tuple[ModelCheckpoint, list[str]]:
        """Have the sites decrypt the sum. If most get the same model, return its sealed checkpoint and those sites."""
        replies, train = self._sites.ask(total, sites), total.train
        outcome.refusals.update({reply.site: reply.reason for reply in replies if isinstance(reply, Refusal)})
        opened = [reply for reply in replies if isinstance(reply, messages.Opened)]
        digest, votes = max(Counter(one.digest for one in opened).items(), key=lambda vote: vote[1], default=(b"", 0))
        agreeing = {one.site: one.endorsement for one in opened if one.digest == digest}
        checkpoint = ModelCheckpoint(train.round, train.epoch, digest, b"", train.vocabulary, train.depth)
        if train.depth:
            checkpoint = with_endorsements(checkpoint, agreeing, self._sites.keys, self._charter)
        unendorsed = train.depth and not is_endorsed(checkpoint, self._sites.keys, self._charter)
        if votes < 2 or 2 * votes <= len(replies) or unendorsed:
            raise ProtocolError(f"only {votes} of {len(sites)} sites accepted the sum")
        for site in self._sites.shuffled(agreeing):
            kept = self._sites.answers(messages.Keep(outcome.round), [site], messages.Kept).get(site)
            if kept and hashlib.sha256(kept.sealed).digest() == digest:
                return replace(checkpoint, sealed=kept.sealed), list(agreeing)
        raise ProtocolError("no site handed in the checkpoint")
