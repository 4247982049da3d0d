"""Between rounds: finding the sites that are there, and giving each the group key, model and news that it lacks."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from feditd.federation.coordinator import recovery
from feditd.federation.coordinator.sites import Sites
from feditd.federation.coordinator.state import UNFINISHED, CoordinatorState, SiteStatus
from feditd.federation.coordinator.upgrades import reason_to_refuse, upgrade_remarks
from feditd.federation.crypto.endorsements import WITNESSES, is_endorsed
from feditd.federation.crypto.group_key import check_dealer
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import MOST_ENDS, PROTOCOL, Hello, ProtocolError, Refusal, RoundEnd, Sync
from feditd.federation.protocol.terms import Charter

log = logging.getLogger(__name__)

_AHEAD = "waiting: its group key is newer than the coordinator's, and too few sites have confirmed that"


@dataclass
class Polling:
    charter: Charter
    sites: Sites
    state: CoordinatorState
    save: Callable[[CoordinatorState], None]
    revoke: Callable[[str], None]

    def poll(self) -> dict[str, Hello]:
        """Return the holders of the group key that answer and are up to date."""
        hellos, barred = self._census()
        fit = {site: hello for site, hello in hellos.items() if site not in barred}
        if checkpoint := recovery.newer_checkpoint(self.state, fit, self.sites, self.charter):
            log.warning("took the model of round %d from the sites, which were ahead", checkpoint.round)
            self.state.checkpoint = checkpoint
            self.save(self.state)
        if newer := recovery.newer_key_holders(self.state, fit):
            self._repeat_revocations(newer[0])
        holders, waiting = self._choose_holders()
        present = {site: hello for site, hello in fit.items() if site in holders}
        self.tell_ends(present)
        self._catch_up(present)
        if len(holders) >= self.charter.terms.cohort and self._renew_key(holders, present, newer):
            self._catch_up(present)
        ahead = {site: _AHEAD for site, hello in present.items() if recovery.has_unknown_key(self.state, hello)}
        reasons = ahead | waiting | barred
        notices = {site: reasons[site][:500] for site in hellos if site in reasons and site in self.state.sites}
        self.sites.ask(messages.SiteNotice(notices), notices)
        outdated = upgrade_remarks(self.state)
        self.state.sites = {
            site: replace(status, remark=notices.get(site) or status.remark or outdated.get(site, ""))
            for site, status in self.state.sites.items()
        }
        self.save(self.state)
        return {site: h for site, h in present.items() if holders == self.state.holders and self._is_current(h)}

    def tell_ends(self, present: Mapping[str, Hello]) -> None:
        """Tell sites how the rounds ended that they know no end of. The latest model is an end in itself."""
        state, ends = self.state, {}
        for outcome in state.rounds[-MOST_ENDS:]:
            cause = "the coordinator stopped during it" if outcome.failure == UNFINISHED else outcome.failure
            ends[outcome.round] = RoundEnd(outcome.round, (cause or "")[:500])
        ends.pop(state.model.round, None)
        told: dict[tuple[RoundEnd, ...], list[str]] = {}
        for site, hello in present.items():
            lost = RoundEnd(hello.contributed, "the coordinator has no record of it: it was restored from a copy")
            known = ({lost.round: lost} if lost.round > state.model.round else {}) | ends
            news = tuple(known[number] for number in sorted(known) if number > hello.ended)[-MOST_ENDS:]
            if news and hello.protocol >= PROTOCOL and hello.epoch:
                told.setdefault(news, []).append(site)
        for news, sites in told.items():
            self.sites.ask(messages.Ended(list(news)), sites)

    def _census(self) -> tuple[dict[str, Hello], dict[str, str]]:
        """Return each site's answer, and why some may not take part."""
        self.sites.admit()
        keys = self.sites.keys
        hellos = self.sites.answers(messages.Census(keys), keys, Hello)
        if served := [site for site, hello in hellos.items() if hello.wants_starter and self._serve(hello, hellos)]:
            hellos |= self.sites.answers(messages.Census(keys), served, Hello)
        reasons = {site: reason_to_refuse(self.state, self.charter, hello) for site, hello in hellos.items()}
        self.state.sites = {site: known for site, known in self.state.sites.items() if site in keys}
        for site, hello in hellos.items():
            trusts = [] if reasons[site] else hello.trusts
            self.state.sites[site] = SiteStatus(time.time(), trusts, hello.abstains, hello.protocol, hello.sizes)
        return hellos, {site: reason for site, reason in reasons.items() if reason}

    def _serve(self, newcomer: Hello, hellos: Mapping[str, Hello]) -> bool:
        """Pass the federation's starter from sites that have it to one that does not. Return whether it took it."""
        having = [
            site
            for site, hello in hellos.items()
            if site in newcomer.trusts and hello.protocol >= PROTOCOL and hello.identity == self.charter.identity
        ]
        if len(having) < WITNESSES:
            return False
        asked = self.sites.shuffled(having)[: WITNESSES + 1]
        copies = list(self.sites.answers(messages.CopyStarter(), asked, messages.StarterCopy).values())
        return bool(self.sites.answers(messages.TakeStarter(copies), [newcomer.site], messages.Done))

    def _repeat_revocations(self, witness: Hello) -> None:
        """Revoke the sites that the newer group key leaves out. Once only, so that they can be invited again."""
        if self.state.followed_key == witness.key:
            return
        for site in sorted(self.sites.keys.keys() - witness.holders):
            log.warning("revoked %s: the sites' group key leaves it out. If it should take part, invite it again", site)
            self.revoke(site)
            self.state.sites.pop(site, None)
        for site in sorted(set(witness.holders) - self.sites.keys.keys()):
            log.warning("%r holds the sites' group key and is no member here. Invite it again", site)
        self.state.followed_key = witness.key
        self.save(self.state)
        self.sites.admit()

    def _choose_holders(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return sites that have all verified each other's keys, and what each of the others waits for.

        Present holders come first, so that a newcomer whom some have yet to verify does not block the others.
        """
        keys, current = self.sites.keys, self.state.holders
        sites = {site: status for site, status in self.state.sites.items() if site in keys}
        mutual = {a: {b for b in sites[a].trusts if b in sites and a in sites[b].trusts} for a in sites}
        holders: dict[str, str] = {}
        waiting = {}
        for site in sorted(sites, key=lambda s: (len(mutual[s]) < 2, s not in current, -len(mutual[s]), s)):
            if unverified := [other for other in (*holders, site) if other not in mutual[site]]:
                waiting[site] = f"waiting: it and {unverified[0]} must each have the other's key in federation.peers"
            else:
                holders[site] = keys[site]
        return holders, waiting

    def _renew_key(self, holders: dict[str, str], present: Mapping[str, Hello], newer: list[Hello]) -> bool:
        """Have a new group key dealt, if one is needed, by a site whose seeds decrypt the last checkpoint."""
        if newer:
            return self._deal(newer[0].epoch + 1, holders, [hello.site for hello in newer if hello.site in present])
        ahead = [site for site, hello in present.items() if recovery.has_unknown_key(self.state, hello)]
        # One site alone may hold a key that was being handed out when the coordinator's disk was lost.
        if holders == self.state.holders and not (len(ahead) == 1 and present.keys() == holders.keys()):
            return False
        able = [site for site, hello in present.items() if hello.epoch == self.state.epoch or not self.state.checkpoint]
        return self._deal(self.state.epoch + 1, holders, [site for site in able if site not in ahead])

    def _deal(self, epoch: int, holders: dict[str, str], dealers: Collection[str]) -> bool:
        for site in self.sites.shuffled(dealers):
            reply = self.sites.answers(messages.Deal(epoch, holders), [site], messages.Dealt).get(site)
            if reply and (reply.grant.epoch, reply.grant.holders) == (epoch, holders):
                try:
                    check_dealer(reply.grant, self.charter, holders)
                except ProtocolError:
                    continue
                self.state.grant = reply.grant
                self.save(self.state)
                log.info("%s dealt group key %d to %s", site, epoch, ", ".join(holders))
                return True
        return False

    def _catch_up(self, present: dict[str, Hello]) -> None:
        grant = self.state.grant
        behind = {
            site: hello
            for site, hello in present.items()
            if site in self.state.holders and not self._is_current(hello)
            if not recovery.has_unknown_key(self.state, hello)
        }
        if not grant or not behind:
            return
        self._renew_endorsements(present)
        digest = self.state.model.digest
        for site, hello in behind.items():
            checkpoint = self.state.checkpoint if hello.model != digest else None
            for reply in self.sites.ask(Sync(grant if hello.epoch != grant.epoch else None, checkpoint), [site]):
                if isinstance(reply, messages.Done):
                    ended = max(hello.ended, hello.contributed, self.state.model.round)
                    present[site] = replace(hello, epoch=grant.epoch, key=grant.commitment, model=digest, ended=ended)
                elif isinstance(reply, Refusal):
                    self.state.sites[site] = replace(self.state.sites[site], remark=reply.reason)

    def _renew_endorsements(self, present: Mapping[str, Hello]) -> None:
        """A newcomer cannot verify the signatures of sites that have left."""
        model = self.state.model
        if model.depth and not is_endorsed(model, self.state.holders, self.charter):
            having = [site for site, hello in present.items() if hello.model == model.digest]
            if (renewed := recovery.recall(having, self.sites, self.charter)) and renewed.digest == model.digest:
                self.state.checkpoint = renewed

    def _is_current(self, hello: Hello) -> bool:
        same = (hello.epoch, hello.model) == (self.state.epoch, self.state.model.digest)
        return same and not recovery.has_unknown_key(self.state, hello)
