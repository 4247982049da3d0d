"""A site's side of the protocol. It verifies everything from the coordinator that can be verified."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from feditd.config.federation import FederationSettings
from feditd.detector.model.model import Weights
from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.aggregation.modes import Masked, mode_of
from feditd.federation.aggregation.noise import epsilon
from feditd.federation.aggregation.updates import Whole, flatten, prepare, unflatten, unit
from feditd.federation.crypto import group_key
from feditd.federation.crypto.endorsements import endorse, is_endorsed, with_endorsements, witnessed_starter
from feditd.federation.crypto.group_key import GroupKey
from feditd.federation.crypto.masks import Mask
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Call, ModelCheckpoint, ProtocolError, Receipt, Reply, Request, Train
from feditd.federation.protocol.terms import Charter
from feditd.federation.site.masking import Masking
from feditd.federation.site.outline import Task, Upgrades
from feditd.federation.site.state import ClientState, RoundRecord, SaveState
from feditd.federation.site.versions import Versions


class _Opened(NamedTuple):
    """A round's model, until the round is agreed."""

    checkpoint: ModelCheckpoint
    model: NDArray[np.float32]
    detail: str


class Client:
    def __init__(
        self,
        name: str,
        key: SiteKey,
        charter: Charter,
        task: Task,
        settings: FederationSettings,
        state: ClientState,
        save_state: SaveState,
        seed: int,
        upgrades: Upgrades | None = None,
    ) -> None:
        """`task` is in the charter's vocabulary. Without `upgrades`, the site knows no other."""
        self.name = name
        self.state = state
        self._key = key
        self._charter = charter
        self._settings = settings
        self._verified = {**settings.peers, name: key.public}
        self._save_state = save_state
        self._seed = seed
        self._versions = Versions(charter, task, upgrades)
        if state.starter and self._versions.wants_starter:
            self._versions.take_starter(state.starter)
        self._masking: tuple[Masking, Whole] | None = None  # with the update that is to be masked
        self._opened: _Opened | None = None
        self._last_change: NDArray[np.float32] | None = None  # unknown after a restart or an absence, for one round

    @property
    def weights(self) -> Weights:
        """The global model."""
        return self._versions.weights(self.state, self.state.vocabulary)

    def answer(self, call: Call) -> list[Reply]:
        request = call.request
        try:
            return [self._answer(request)]
        except ProtocolError as error:
            if isinstance(request, messages.RoundStep) and request.round > self.state.round:
                entry = RoundRecord(request.round, "rejected", str(error))
                self._update_state(entry, ended=max(request.round, self.state.ended))
            else:
                self._update_state(None, notice=str(error))
            return [messages.Refusal.of(self.name, error)]

    def _answer(self, request: Request) -> Reply:
        match request:
            case messages.Census():
                return self._hello(request)
            case messages.SiteNotice():
                self._update_state(None, notice=request.reasons.get(self.name, ""))
            case messages.Ended():
                self._record_ends(request)
            case messages.Deal():
                return self._deal(request)
            case messages.Sync():
                self._sync(request)
            case Train():
                return self._train(request)
            case messages.Open():
                return self._open(request)
            case messages.Keep():
                return self._keep(request)
            case messages.Recall():
                return self._recall()
            case messages.CopyStarter():
                return self._key.sign(messages.StarterCopy(self.name, self._versions.starter()), self._charter.digest)
            case messages.TakeStarter():
                self._versions.take_starter(starter := witnessed_starter(request.copies, self._verified, self._charter))
                self._update_state(None, starter=starter, notice="")
            case _:
                return self._mask(request)
        return messages.Done(self.name)

    def _hello(self, request: messages.Census) -> messages.Hello:
        state, group = self.state, self.state.group
        return messages.Hello(
            self.name,
            self._charter.digest,
            self._versions.identity,
            [name for name, key in request.members.items() if self._verified.get(name) == key],
            self._epoch(),
            state.digest,
            self._reason_to_abstain(),
            messages.PROTOCOL,
            state.round,
            state.depth,
            state.contributed,
            max(state.ended, state.round),
            group.commitment if group else b"",
            sorted(group.holders) if group else [],
            sizes=self._versions.sizes,
            wants_starter=self._versions.wants_starter,
        )

    def _record_ends(self, request: messages.Ended) -> None:
        for end in request.rounds:
            if end.round > max(self.state.ended, self.state.round):
                entry = RoundRecord(end.round, "failed" if end.failure else "missed", end.failure)
                self._update_state(entry, ended=end.round)
                self._masking = None

    def _deal(self, request: messages.Deal) -> messages.Dealt:
        self._check_holders(request.holders)
        if request.epoch <= self._epoch():
            raise ProtocolError(f"group key {request.epoch} is stale: this site has {self._epoch()}")
        return messages.Dealt(self.name, group_key.deal(request, self._charter, self.name, self._key, self.state.group))

    def _train(self, request: Train) -> messages.Update | messages.Advertisement:
        group, terms = self._group_for(request), self._charter.terms
        self._check_holders(group.holders)
        if request.round <= self.state.contributed:
            raise ProtocolError(f"this site has already contributed to round {self.state.contributed}")
        if reason := self._reason_to_abstain():
            raise ProtocolError(reason)
        task, base = self._versions.task(request.vocabulary), self._versions.weights(self.state, request.vocabulary)
        seed = self._seed_for(request)
        weight = terms.weight(task.examples())
        trained = task.train(base, terms, seed)
        # Under differential privacy the last change is nearly all noise, and would use up the clip.
        same_model = request.vocabulary == self.state.vocabulary
        if task.momentum and self._last_change is not None and same_model and not terms.noise:
            carried = unflatten(task.momentum * self._last_change, base)
            trained = {name: part + carried[name] for name, part in trained.items()}
        update = prepare(base, trained, terms, seed)
        if terms.encryption != "secagg":
            return self._send(request, update, weight, [])
        # Durable before any key is sent, so that no restart lets one update into two sums.
        self._update_state(None, contributed=request.round)
        self._masking = Masking(self.name, self._key, group.holders, self._charter, request, weight), update
        return self._masking[0].advertisement

    def _mask(self, request: messages.MaskingStep) -> Reply:
        if not self._masking:
            raise ProtocolError(f"this site has no keys for round {request.round}: it restarted, or the round ended")
        masking, update = self._masking
        match request:
            case messages.ShareKeys():
                return masking.share_keys(request)
            case messages.MaskUpdate():
                return self._send(request.train, update, masking.advertisement.weight, masking.masks(request))
            case messages.Confirm():
                return masking.confirm(request)
            case messages.Unmask():
                self._masking = None
                return masking.unmask(request)

    def _send(self, train: Train, update: Whole, weight: int, masks: Sequence[Mask]) -> messages.Update:
        noise, mode = self._charter.terms.noise, mode_of(self._charter, train)
        receipt = Receipt(self.name, train.round, train.epoch, train.base, weight, b"")
        payload = mode.wrap(update, receipt, self._group_for(train), self._seed_for(train))
        if isinstance(mode, Masked):
            payload = mode.ring.add_masks(payload, masks)
        receipt = replace(receipt, payload_hash=hashlib.sha256(payload).digest())
        # The record and the privacy spent are durable before the update is sent.
        noises = (*self.state.noises, noise) if noise else self.state.noises
        spent = epsilon(noises, self._settings.delta) if noise else None
        entry = RoundRecord(train.round, "sent", bytes_sent=len(payload), weight=weight, epsilon=spent)
        self._update_state(entry, contributed=train.round, noises=noises)
        return messages.Update(self.name, [self._key.sign(receipt, self._charter.scope(train))], payload)

    def _open(self, total: messages.Open) -> messages.Opened:
        group, train = self._group_for(total.train), total.train
        keys = {name: key for name, key in group.holders.items() if self._verified.get(name) == key}
        change = Aggregation(self._charter, train, keys).open(total, group) * unit(self._charter.terms)
        model = (flatten(self._versions.weights(self.state, train.vocabulary)) + change).astype(np.float32)
        sealed = group.seal(train.round, model, group.epoch)
        checkpoint, detail = replace(sealed, vocabulary=train.vocabulary, depth=train.depth), ""
        asked = train.round == self.state.contributed or self.name in total.refusals
        if asked and all(receipt.site != self.name for receipt in total.receipts):
            detail = f"this site's update was left out: {total.refusals.get(self.name, 'it did not arrive in time')}"
        self._opened = _Opened(checkpoint, model, detail)
        self._update_state(RoundRecord(train.round, "opened", detail, 0, len(total.payload), len(total.receipts)))
        return messages.Opened(self.name, checkpoint.digest, endorse(checkpoint, self.name, self._key, self._charter))

    def _keep(self, request: messages.Keep) -> messages.Kept:
        if not (opened := self._opened) or opened.checkpoint.round != request.round:
            raise ProtocolError(f"this site has not opened round {request.round}")
        self._update_state(RoundRecord(request.round, "opened", opened.detail, len(opened.checkpoint.sealed)))
        return messages.Kept(self.name, opened.checkpoint.sealed)

    def _sync(self, request: messages.Sync) -> None:
        if request.grant and request.grant.epoch > self._epoch():
            group = group_key.accept(request.grant, self._charter, self.name, self._key, self._verified)
            self._update_state(None, group=group, notice="")
        checkpoint, detail = request.checkpoint, ""
        if not checkpoint or checkpoint.digest == self.state.digest:
            return
        if checkpoint.progress <= (self.state.depth, self.state.round):
            raise ProtocolError(f"the model of round {checkpoint.round} is stale: this site has {self.state.round}")
        self._versions.check(self.state, checkpoint.depth, checkpoint.vocabulary)
        checkpoint = with_endorsements(checkpoint, checkpoint.endorsements, self._verified, self._charter)
        if checkpoint.depth and not is_endorsed(checkpoint, self._verified, self._charter):
            raise ProtocolError(f"the model of round {checkpoint.round} is not signed by two sites in federation.peers")
        if self._opened and self._opened.checkpoint.heading == checkpoint.heading:
            _, model, detail = self._opened
        elif self.state.group:
            model = self.state.group.open(
                checkpoint, self._versions.sizes.get(checkpoint.vocabulary, self._charter.size)
            )
        else:
            raise ProtocolError("this site has no group key")
        follows = (checkpoint.depth, checkpoint.vocabulary) == (self.state.depth + 1, self.state.vocabulary)
        self._last_change = model - flatten(self.weights) if follows else None
        self._update_state(
            RoundRecord(checkpoint.round, "agreed", detail, bytes_received=len(checkpoint.sealed)),
            round=checkpoint.round,
            digest=checkpoint.digest,
            model=model.tobytes(),
            vocabulary=checkpoint.vocabulary,
            depth=checkpoint.depth,
            endorsements=checkpoint.endorsements,
            notice="",
        )
        self._opened = self._masking = None

    def _recall(self) -> messages.Recalled:
        state = self.state
        if not state.group or not (sealed := state.group.seal_again(state.round, state.model, state.digest)):
            raise ProtocolError("this site has no global model to hand in")
        checkpoint = replace(sealed, vocabulary=state.vocabulary, depth=state.depth)
        own = {self.name: endorse(checkpoint, self.name, self._key, self._charter)}
        return messages.Recalled(self.name, replace(checkpoint, endorsements=own | state.endorsements))

    def _group_for(self, train: Train) -> GroupKey:
        """Raises `ProtocolError` unless the round follows on from this site's key and model."""
        state = self.state
        self._versions.check(state, train.depth, train.vocabulary)
        current = (train.epoch, train.base) == (self._epoch(), state.digest) and train.round > state.round
        if not state.group or not current or train.depth not in (0, state.depth + 1):
            raise ProtocolError(f"round {train.round} starts from another key or model than this site has")
        if train.size != self._versions.sizes.get(train.vocabulary, 0):
            raise ProtocolError(f"round {train.round} is for a model of another size")
        return state.group

    def _check_holders(self, holders: Mapping[str, str]) -> None:
        if unverified := [name for name, key in holders.items() if self._verified.get(name) != key]:
            raise ProtocolError(
                f"the group key is for {unverified[0][:64]!r} too, whose key is not in federation.peers"
            )
        if len(set(holders.values())) < len(holders):
            raise ProtocolError("the group key is for one site under two names")

    def _reason_to_abstain(self) -> str:
        noise, budget = self._charter.terms.noise, self._settings.epsilon
        if noise and epsilon((*self.state.noises, noise), self._settings.delta) > budget:
            return f"another update would overspend its privacy budget of {budget:g}"
        return "" if self._versions.task().examples() else "it has neither labels nor enough days to learn from"

    def _seed_for(self, train: Train) -> int:
        return int(np.random.default_rng([self._seed, train.round]).integers(2**31))

    def _epoch(self) -> int:
        return self.state.group.epoch if self.state.group else 0

    def _update_state(self, entry: RoundRecord | None, **changes: object) -> None:
        state = replace(self.state, **changes)
        if entry or state != self.state:
            self._save_state(state, entry)
        self.state = state
