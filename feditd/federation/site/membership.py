"""A site's membership of a federation, in its database: the invitation, the sealed client state and the rounds."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from feditd.errors import InputError, StaleOwnerError
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol.invitations import Invitation
from feditd.federation.site.rounds import Adoption, memberships, rounds
from feditd.federation.site.state import ClientState, RoundRecord
from feditd.storage import audit
from feditd.storage.database import Database, settings, upsert
from feditd.storage.keys import Keys

_ACTOR = "federation"
_ROUNDS_FOLLOWED = 100


class Offered(NamedTuple):
    """What became of a round's global model at the site, so far."""

    model: str
    adoption: str
    adoption_reason: str = ""


def own_key(keys: Keys) -> SiteKey:
    """It derives from the site's root secret, so every replica has it and a restored database keeps it."""
    return SiteKey(keys.secret("federation key"))


class Membership:
    def __init__(self, database: Database, keys: Keys, clock: Callable[[], float], task: str) -> None:
        self.key = own_key(keys)
        self._task = task
        self._name = f"federation memory, {task}"
        self._database = database
        self._seal = keys.seal(self._name)
        self._clock = clock
        self._stored = b""

    def invitation(self) -> Invitation | None:
        with self._database.read() as connection:
            text = connection.scalar(sa.select(memberships.c.invitation).filter_by(task=self._task))
        return Invitation.model_validate_json(text) if text else None

    def join(self, invitation: Invitation) -> None:
        """Joining the same federation again keeps the client's state. The privacy spent is kept across federations."""
        if invitation.key != self.key.public:
            raise InputError("the invitation is for another key than this site's; see `feditd federation key`")
        current, charter = self.invitation(), invitation.charter
        if current and current.charter != charter:
            raise InputError("this site is in another federation, or on other terms; run `feditd federation leave`")
        facts = {"name": invitation.name, "address": invitation.address, "mode": charter.terms.mode}
        row = {"task": self._task, "noise": charter.terms.noise, "fault": "", "notice": ""} | facts
        with self._database.write() as connection:
            upsert(connection, memberships, [row | {"invitation": invitation.model_dump_json()}])
            audit.record(connection, self._clock(), "cli", "federation.joined", charter.id, **facts)

    def leave(self) -> None:
        if not (invitation := self.invitation()):
            raise InputError(f"this site is in no federation for {self._task}")
        kept = ClientState(noises=self.load_state().noises)
        with self._database.write() as connection:
            self._store(connection, kept)
            connection.execute(sa.delete(memberships).filter_by(task=self._task))
            audit.record(connection, self._clock(), "cli", "federation.left", invitation.charter.id)

    def load_state(self) -> ClientState:
        self._stored = self._database.fixed(self._name, self._seal.seal(msgspec.msgpack.encode(ClientState())))
        return msgspec.msgpack.decode(self._seal.open(self._stored), type=ClientState)

    def save_state(
        self, invitation: Invitation, state: ClientState, entry: RoundRecord | None, model: Offered | None
    ) -> None:
        """Raises `StaleOwnerError` if anyone else has written since `load_state`."""
        with self._database.write() as connection:
            stored = self._store(connection, state)
            connection.execute(sa.update(memberships).filter_by(task=self._task).values(notice=state.notice))
            if entry:
                self._record(connection, invitation, entry, model)
        self._stored = stored

    def report(self, fault: str) -> None:
        """Store why the site is not connected. An empty `fault` means that it is connected."""
        with self._database.write() as connection:
            connection.execute(
                sa.update(memberships)
                .filter_by(task=self._task)
                .values(fault=fault, **{} if fault else {"contact_at": self._clock()})
            )

    def open_adoptions(self) -> dict[str, Adoption]:
        """The global models whose adoption may still change, and where it stands.

        Skipped ones are included, since the trainer may still have been working on one when a newer model arrived.
        """
        with self._database.read() as connection:
            open_rounds = rounds.c.adoption.in_(["pending", "needs history", "adopted", "skipped"])
            query = sa.select(*rounds.c["model", "adoption", "adoption_reason"]).filter_by(task=self._task)
            rows = connection.execute(query.where(open_rounds).order_by(rounds.c.at.desc()).limit(_ROUNDS_FOLLOWED))
            return {row.model: Adoption(row.adoption, row.adoption_reason) for row in rows}

    def record_adoptions(self, adoptions: Mapping[str, Adoption]) -> None:
        for model, (state, reason) in adoptions.items():
            with self._database.write() as connection:
                its = sa.update(rounds).filter_by(model=model)
                connection.execute(its.values(adoption_reason=reason))
                change = its.where(rounds.c.adoption != state).values(adoption=state)
                for number in connection.scalars(change.returning(rounds.c.round)).all():
                    facts = {"model": model, "adoption": state, "reason": reason}
                    audit.record(connection, self._clock(), _ACTOR, "round.adoption", f"round {number}", **facts)

    def _store(self, connection: sa.Connection, state: ClientState) -> bytes:
        sealed = self._seal.seal(msgspec.msgpack.encode(state))
        change = sa.update(settings).filter_by(name=self._name, value=self._stored).values(value=sealed)
        if not connection.execute(change).rowcount:
            raise StaleOwnerError("another process has acted for this site in the federation; try again")
        return sealed

    def _record(
        self, connection: sa.Connection, invitation: Invitation, entry: RoundRecord, model: Offered | None
    ) -> None:
        place = {"federation": invitation.charter.id, "round": entry.round}
        facts = {name: value for name, value in msgspec.structs.asdict(entry).items() if value is not None}
        facts |= {"task": self._task, "mode": invitation.charter.terms.mode} | (model._asdict() if model else {})
        audit.record(connection, self._clock(), _ACTOR, f"round.{entry.outcome}", f"round {entry.round}", **facts)
        row = facts | place | {"at": self._clock()}
        if earlier := connection.execute(sa.select(rounds).filter_by(**place)).first():
            row["bytes_sent"] += earlier.bytes_sent
            row["bytes_received"] += earlier.bytes_received
        upsert(connection, rounds, [row])
