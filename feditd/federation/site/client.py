"""A site's side of the protocol. It verifies everything from the coordinator that can be verified."""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from feditd.config.federation import FederationSettings
from feditd.detector.model.model import Weights
from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.aggregation.noise import epsilon
from feditd.federation.aggregation.updates import flatten, prepare, unflatten, unit
from feditd.federation.crypto import group_key
from feditd.federation.crypto.group_key import GroupKey
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Call, ModelCheckpoint, ProtocolError, Receipt, Reply, Request, Train
from feditd.federation.protocol.terms import Charter, Terms


class Outline(Protocol):
    """The structure and initial weights of the federated model."""

    @property
    def identity(self) -> dict[str, str]:
        """Sites that differ in any entry cannot average their models."""

    def start(self) -> Weights:
        """The arrays that are federated, as they are at every site before the first round."""


class Task(Outline, Protocol):
    """The federated model, with one site's data to train it on."""

    def examples(self) -> int:
        """The number of training examples. A site with none still receives the model."""

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights: ...


class ClientState(msgspec.Struct, frozen=True):
    """The client's state that is stored, and survives a restart."""

    group: GroupKey | None = None
    round: int = 0  # of the global model
    digest: bytes = b""
    model: bytes = b""
    contributed: int = 0  # the last round that it sent an update in
    noises: tuple[float, ...] = ()  # the multiplier of each private update ever sent
    notice: str = ""  # why the coordinator last excluded the site or refused its update

    def weights(self, start: Weights) -> Weights:
        return unflatten(np.frombuffer(self.model, np.float32), start) if self.model else start


class RoundRecord(msgspec.Struct, frozen=True):
    """Something that happened at a site in a round."""

    round: int
    outcome: str  # sent, opened, agreed or rejected
    detail: str = ""
    bytes_sent: int = 0
    bytes_received: int = 0
    sites: int | None = None
    weight: int | None = None
    epsilon: float | None = None


# Stores the state and the record durably before it returns, or raises.
SaveState = Callable[[ClientState, RoundRecord | None], None]


def create_charter(task: str, outline: Outline, terms: Terms) -> Charter:
    """Return the charter of a new federation."""
    identity, size = describe_outline(outline), len(flatten(outline.start()))
    return Charter(id=secrets.token_hex(8), task=task, identity=identity, size=size, terms=terms)


def describe_outline(outline: Outline) -> dict[str, str]:
    return _describe(outline.identity, outline.start())


def _describe(identity: Mapping[str, str], start: Weights) -> dict[str, str]:
    return {**identity, "starter": hashlib.sha256(flatten(start).tobytes()).hexdigest()[:12]}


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
    ) -> None:
        self.name = name
        self.state = state
        self._key = key
        self._charter = charter
        self._task = task
        self._settings = settings
        self._verified = {**settings.peers, name: key.public}
        self._save_state = save_state
        self._seed = seed
        self._start = task.start()
        self._identity = _describe(task.identity, self._start)
        self._aggregation = Aggregation(charter)
        self._opened: tuple[ModelCheckpoint, NDArray[np.float32]] | None = None

    @property
    def weights(self) -> Weights:
        """The global model."""
        return self.state.weights(self._start)

    def answer(self, call: Call) -> list[Reply]:
        try:
            return [self._answer(call.request)]
        except ProtocolError as error:
            train = call.request.train if isinstance(call.request, messages.Open) else call.request
            if isinstance(train, Train) and train.round > self.state.round:
                self._update_state(RoundRecord(train.round, "rejected", str(error)))
            else:
                self._update_state(None, notice=str(error))
            return [messages.Refusal.of(self.name, error)]

    def _answer(self, request: Request) -> Reply:
        match request:
            case messages.Census():
                trusts = [name for name, key in request.members.items() if self._verified.get(name) == key]
                status = self._epoch(), self.state.digest, self._reason_to_abstain()
                return messages.Hello(self.name, self._charter.digest, self._identity, trusts, *status)
            case messages.SiteNotice():
                self._update_state(None, notice=request.reasons.get(self.name, ""))
            case messages.Deal():
                self._check_holders(request.holders)
                grant = group_key.deal(request, self._charter, self.name, self._key, self.state.group)
                return messages.Dealt(self.name, grant)
            case messages.Sync():
                self._sync(request)
            case Train():
                return self._train(request)
            case messages.Open():
                return self._open(request)
            case messages.Keep():
                if not self._opened or self._opened[0].round != request.round:
                    raise ProtocolError(f"this site has not opened round {request.round}")
                self._update_state(RoundRecord(request.round, "opened", bytes_sent=len(self._opened[0].sealed)))
                return messages.Kept(self.name, self._opened[0].sealed)
        return messages.Done(self.name)

    def _train(self, request: Train) -> messages.Update:
        group, terms = self._group_for(request), self._charter.terms
        self._check_holders(group.holders)
        if request.round <= self.state.contributed:
            raise ProtocolError(f"this site has already contributed to round {self.state.contributed}")
        if reason := self._reason_to_abstain():
            raise ProtocolError(reason)
        seed = int(np.random.default_rng([self._seed, request.round]).integers(2**31))
        weight = terms.weight(self._task.examples())
        update = prepare(self.weights, self._task.train(self.weights, terms, seed), terms, seed)
        receipt = Receipt(self.name, request.round, request.epoch, request.base, weight, b"")
        payload = self._aggregation.wrap(update, receipt, group)
        receipt = self._key.sign(replace(receipt, payload_hash=hashlib.sha256(payload).digest()), self._charter.digest)
        # The record and the privacy spent are durable before the update is sent.
        noises = (*self.state.noises, terms.noise) if terms.noise else self.state.noises
        spent = epsilon(noises, self._settings.delta) if terms.noise else None
        entry = RoundRecord(request.round, "sent", bytes_sent=len(payload), weight=weight, epsilon=spent)
        self._update_state(entry, contributed=request.round, noises=noises)
        return messages.Update(self.name, [receipt], payload)

    def _open(self, total: messages.Open) -> messages.Opened:
        group, number = self._group_for(total.train), total.train.round
        keys = {name: key for name, key in group.holders.items() if self._verified.get(name) == key}
        change = self._aggregation.open(total, group, keys) * unit(self._charter.terms)
        model = (flatten(self.weights) + change).astype(np.float32)
        self._opened = group.seal(number, model), model
        self._update_state(RoundRecord(number, "opened", bytes_received=len(total.payload), sites=len(total.receipts)))
        return messages.Opened(self.name, self._opened[0].digest)

    def _sync(self, request: messages.Sync) -> None:
        if request.grant and request.grant.epoch > self._epoch():
            group = group_key.accept(request.grant, self._charter, self.name, self._key, self._verified)
            self._update_state(None, group=group, notice="")
        checkpoint = request.checkpoint
        if not checkpoint or checkpoint.digest == self.state.digest:
            return
        if checkpoint.round <= self.state.round:
            raise ProtocolError(f"the model of round {checkpoint.round} is stale: this site has {self.state.round}")
        if self._opened and replace(self._opened[0], sealed=checkpoint.sealed) == checkpoint:
            model = self._opened[1]
        elif self.state.group:
            model = self.state.group.open(checkpoint, self._charter.size)
        else:
            raise ProtocolError("this site has no group key")
        entry = RoundRecord(checkpoint.round, "agreed", bytes_received=len(checkpoint.sealed))
        self._update_state(entry, round=checkpoint.round, digest=checkpoint.digest, model=model.tobytes(), notice="")
        self._opened = None

    def _group_for(self, train: Train) -> GroupKey:
        if self._identity != self._charter.identity:
            raise ProtocolError("this site's model is not built as the federation's is")
        current = (train.epoch, train.base) == (self._epoch(), self.state.digest) and train.round > self.state.round
        if not self.state.group or not current:
            raise ProtocolError(f"round {train.round} starts from another key or model than this site has")
        return self.state.group

    def _check_holders(self, holders: Mapping[str, str]) -> None:
        if unverified := [name for name, key in holders.items() if self._verified.get(name) != key]:
            raise ProtocolError(
                f"the group key is for {unverified[0][:64]!r} too, whose key is not in federation.peers"
            )

    def _reason_to_abstain(self) -> str:
        noise, budget = self._charter.terms.noise, self._settings.epsilon
        if noise and epsilon((*self.state.noises, noise), self._settings.delta) > budget:
            return f"another update would overspend its privacy budget of {budget:g}"
        return "" if self._task.examples() else "it has no labels"

    def _epoch(self) -> int:
        return self.state.group.epoch if self.state.group else 0

    def _update_state(self, entry: RoundRecord | None, **changes: object) -> None:
        state = replace(self.state, **changes)
        if entry or state != self.state:
            self._save_state(state, entry)
        self.state = state
