"""The coordinator: it runs the rounds, keeps the sites up to date and adds up their updates. It holds no group key."""

import hashlib
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.crypto.group_key import check_dealer
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Link, Member, ask
from feditd.federation.protocol.messages import (
    Grant,
    Hello,
    ModelCheckpoint,
    ProtocolError,
    Refusal,
    Reply,
    Request,
    Sync,
    Train,
)
from feditd.federation.protocol.terms import MOST_SITES_IN_A_ROUND, Charter

log = logging.getLogger(__name__)

_ROUNDS_LISTED = 200
_QUICK_DEADLINE_S = 60


@dataclass(frozen=True)
class Schedule:
    sample: int = MOST_SITES_IN_A_ROUND  # how many sites are asked to train
    quorum: float = 0.5  # the share of them that must contribute, besides the terms' cohort
    deadline_s: float = 600  # for each step of a round


class Outcome(msgspec.Struct, frozen=True):
    round: int
    time: float
    contributors: list[str] = []
    refusals: dict[str, str] = {}
    failure: str | None = "it has not ended, or the coordinator stopped"


class SiteStatus(msgspec.Struct, frozen=True):
    seen: float
    trusts: list[str]
    remark: str


class CoordinatorState(msgspec.Struct):
    """All that the coordinator needs to go on after a crash. None of it is secret."""

    grant: Grant | None = None
    checkpoint: ModelCheckpoint | None = None
    sites: dict[str, SiteStatus] = {}
    rounds: list[Outcome] = []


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
    ) -> None:
        self.state = state
        self._charter = charter
        self._schedule = schedule
        self._link = link
        self._read_members = members
        self._members = members()
        self._save = save
        self._random = random.Random(seed)  # noqa: S311 (who is sampled is no secret)
        self._aggregation = Aggregation(charter)

    def poll_sites(self) -> dict[str, Hello]:
        """Poll the sites, renew the group key if its holders changed, and return those that are up to date."""
        self._members = self._read_members()
        self._link.admit({name: member.key for name, member in self._members.items() if not member.via})
        keys = {name: member.key for name, member in self._members.items() if not member.address}
        hellos = {r.site: r for r in self._ask(messages.Census(keys), keys) if isinstance(r, Hello)}
        barred = {site: reason for site, hello in hellos.items() if (reason := self._mismatch(hello))}
        sites = self.state.sites = {site: known for site, known in self.state.sites.items() if site in keys}
        for site, hello in hellos.items():
            sites[site] = SiteStatus(time.time(), [] if site in barred else hello.trusts, hello.abstains)
        holders, waiting = self._choose_holders(keys)
        present = {site: hello for site, hello in hellos.items() if site in holders}
        self._catch_up(present)
        if holders != self._holders() and len(holders) >= self._charter.terms.cohort:
            self._renew_key(holders, present)
            self._catch_up(present)
        notices = {site: reason[:500] for site, reason in (waiting | barred).items() if site in hellos}
        self._ask(messages.SiteNotice(notices), notices)
        sites |= {site: replace(sites[site], remark=reason) for site, reason in notices.items()}
        self._save(self.state)
        return {site: h for site, h in present.items() if holders == self._holders() and self._is_current(h)}

    def can_start(self, present: Mapping[str, Hello]) -> bool:
        return sum(not hello.abstains for hello in present.values()) >= self._charter.terms.cohort

    def hold_round(self, present: Mapping[str, Hello]) -> Outcome:
        """Hold one round among the sites from `poll_sites`. Its number is stored first, so none is used twice."""
        outcome = Outcome(self.state.rounds[-1].round + 1 if self.state.rounds else 1, time.time(), [], {})
        self.state.rounds = [*self.state.rounds[-_ROUNDS_LISTED:], outcome]
        self._save(self.state)
        log.info("round %d begins", outcome.round)
        try:
            checkpoint, agreeing = self._agree(self._collect(outcome, present), present, outcome)
        except ProtocolError as error:
            log.warning("round %d failed: %s", outcome.round, error)
            self.state.rounds[-1] = replace(outcome, failure=str(error))
            self._save(self.state)
        else:
            log.info("round %d is agreed, from %s", outcome.round, ", ".join(outcome.contributors))
            self.state.rounds[-1], self.state.checkpoint = replace(outcome, failure=None), checkpoint
            self._save(self.state)
            self._ask(Sync(None, replace(checkpoint, sealed=b"")), agreeing)
        self._ask(messages.SiteNotice(outcome.refusals), outcome.refusals)
        return self.state.rounds[-1]

    def _collect(self, outcome: Outcome, present: Mapping[str, Hello]) -> messages.Open:
        if not self.state.grant:
            raise ProtocolError("too few sites have verified each other's keys")
        able = sorted(site for site, hello in present.items() if not hello.abstains)
        sampled = self._random.sample(able, min(len(able), self._schedule.sample))
        train = Train(outcome.round, self.state.grant.epoch, self._digest(), self.state.grant.public)
        replies = self._ask(train, sampled)
        updates, refusals = self._aggregation.check_updates(
            train, replies, {site: self._members[site].key for site in sampled}
        )
        outcome.contributors.extend(sorted(receipt.site for update in updates for receipt in update.receipts))
        outcome.refusals.update({refusal.site: refusal.reason for refusal in refusals})
        needed = max(self._charter.terms.cohort, len(sampled) * self._schedule.quorum)
        if len(outcome.contributors) < needed:
            raise ProtocolError(f"{len(outcome.contributors)} of {len(sampled)} sites contributed, which is no quorum")
        members = self._read_members()
        if any(site not in members for site in self._holders()):
            raise ProtocolError("a holder of the group key was revoked meanwhile")
        return self._aggregation.add(train, updates)

    def _agree(
        self, total: messages.Open, sites: Collection[str], outcome: Outcome
    ) -> tuple[ModelCheckpoint, list[str]]:
        """Have the sites decrypt the sum. If most get the same model, return its sealed checkpoint and those sites."""
        replies = self._ask(total, sites)
        outcome.refusals.update({reply.site: reply.reason for reply in replies if isinstance(reply, Refusal)})
        digests = {reply.site: reply.digest for reply in replies if isinstance(reply, messages.Opened)}
        digest, votes = max(Counter(digests.values()).items(), key=lambda vote: vote[1], default=(b"", 0))
        if votes < 2 or 2 * votes <= len(replies):
            raise ProtocolError(f"only {votes} of {len(sites)} sites accepted the sum")
        agreeing = [site for site in digests if digests[site] == digest]
        for site in self._random.sample(agreeing, len(agreeing)):
            for reply in self._ask(messages.Keep(outcome.round), [site]):
                if isinstance(reply, messages.Kept) and hashlib.sha256(reply.sealed).digest() == digest:
                    return ModelCheckpoint(outcome.round, total.train.epoch, digest, reply.sealed), agreeing
        raise ProtocolError("no site handed in the checkpoint")

    def _mismatch(self, hello: Hello) -> str | None:
        for part, ours in self._charter.identity.items():
            if (theirs := hello.identity.get(part)) != ours:
                return f"refused: its {part} is {theirs!r}, and the federation's is {ours!r}"
        return "refused: it joined under other terms" if hello.charter != self._charter.digest else None

    def _choose_holders(self, keys: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return sites that have all verified each other's keys, and what each of the others waits for.

        Present holders come first, so that a newcomer whom some have yet to verify does not block the others.
        """
        sites, current = self.state.sites, self._holders()
        mutual = {a: {b for b in sites[a].trusts if b in sites and a in sites[b].trusts} for a in sites}
        holders: dict[str, str] = {}
        waiting = {}
        for site in sorted(sites, key=lambda s: (len(mutual[s]) < 2, s not in current, -len(mutual[s]), s)):
            if unverified := [other for other in (*holders, site) if other not in mutual[site]]:
                waiting[site] = f"waiting: it and {unverified[0]} must each have the other's key in federation.peers"
            else:
                holders[site] = keys[site]
        return holders, waiting

    def _renew_key(self, holders: dict[str, str], present: Mapping[str, Hello]) -> None:
        """Have a site deal a new group key. It must hold the old one, whose seeds decrypt the last checkpoint."""
        epoch = self._epoch() + 1
        dealers = [site for site, hello in present.items() if hello.epoch == epoch - 1 or not self.state.checkpoint]
        for site in self._random.sample(dealers, len(dealers)):
            for reply in self._ask(messages.Deal(epoch, holders), [site]):
                if isinstance(reply, messages.Dealt) and (reply.grant.epoch, reply.grant.holders) == (epoch, holders):
                    try:
                        check_dealer(reply.grant, self._charter, holders)
                    except ProtocolError:
                        continue
                    self.state.grant = reply.grant
                    self._save(self.state)
                    log.info("%s dealt group key %d to %s", site, epoch, ", ".join(holders))
                    return

    def _catch_up(self, present: dict[str, Hello]) -> None:
        grant = self.state.grant
        for site, hello in present.items():
            if grant and site in grant.holders and not self._is_current(hello):
                checkpoint = self.state.checkpoint if hello.model != self._digest() else None
                for reply in self._ask(Sync(grant if hello.epoch != grant.epoch else None, checkpoint), [site]):
                    if isinstance(reply, messages.Done):
                        present[site] = replace(hello, epoch=grant.epoch, model=self._digest())
                    elif isinstance(reply, Refusal):
                        self.state.sites[site] = replace(self.state.sites[site], remark=reply.reason)

    def _is_current(self, hello: Hello) -> bool:
        return (hello.epoch, hello.model) == (self._epoch(), self._digest())

    def _holders(self) -> dict[str, str]:
        return self.state.grant.holders if self.state.grant else {}

    def _epoch(self) -> int:
        return self.state.grant.epoch if self.state.grant else 0

    def _digest(self) -> bytes:
        return self.state.checkpoint.digest if self.state.checkpoint else b""

    def _ask(self, request: Request, sites: Collection[str]) -> list[Reply]:
        quick = isinstance(request, messages.Census | messages.SiteNotice)
        deadline_s = min(self._schedule.deadline_s, _QUICK_DEADLINE_S) if quick else self._schedule.deadline_s
        return ask(self._link, self._members, request, sites, deadline_s)
