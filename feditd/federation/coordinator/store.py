"""The coordinator's folder: the charter, the members, the TLS authority's secret and the state."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import BaseModel

from feditd.errors import InputError
from feditd.federation.coordinator.state import CoordinatorState
from feditd.federation.crypto.certificates import certify_authority, certify_server, tls_identity
from feditd.federation.crypto.site_keys import PublicKey, SiteKey
from feditd.federation.protocol.invitations import Address, Certificate, Invitation, RelayEndpoint, read_document
from feditd.federation.protocol.links import Member
from feditd.federation.protocol.terms import NAME, Charter
from feditd.storage.keys import create_secret

Stored = TypeVar("Stored")

_FEDERATION, _MEMBERS, _SECRET, _STATE = "federation.json", "members.json", "authority", "state.json"


class Federation(BaseModel):
    address: Address
    authority: Certificate
    charter: Charter


class CoordinatorStore:
    def __init__(self, folder: Path) -> None:
        if not (folder / _FEDERATION).exists():
            raise InputError("holds no federation; make one with `feditd federation init`", folder)
        self._folder = folder
        self.federation = read_document(Federation, folder / _FEDERATION)
        self._authority = SiteKey((folder / _SECRET).read_bytes().strip()).signing

    @staticmethod
    def create(folder: Path, address: str, charter: Charter) -> "CoordinatorStore":
        if (folder / _FEDERATION).exists():
            raise InputError("already holds a federation", folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        authority = certify_authority(SiteKey(create_secret(folder / _SECRET).encode()).signing)
        federation = Federation(address=address, authority=authority, charter=charter)
        _replace(folder / _MEMBERS, b"{}")
        _replace(folder / _STATE, b"{}")
        _replace(folder / _FEDERATION, federation.model_dump_json(indent=2).encode())
        return CoordinatorStore(folder)

    def invite(self, name: str, member: Member) -> Invitation:
        """Inviting a member again, with the same key, updates its relay or address and repeats its invitation."""
        public = PublicKey(member.key)
        if not re.fullmatch(NAME, name):
            raise InputError(f"the name {name[:80]!r} is not up to 63 lower-case letters, digits, '.', '_' and '-'")
        with self._changing_members() as members:
            relay = members.get(member.via or "")
            if member.via and (member.address or not relay or not relay.address):
                raise InputError(f"{member.via!r} is no relay, or {name} is one: relays connect to the coordinator")
            if taken := [other for other, known in members.items() if (other == name) != (known.key == member.key)]:
                raise InputError(f"{taken[0]} already has that name or key; revoke it first")
            if name in members and bool(members[name].address) != bool(member.address):
                raise InputError(f"{name} cannot change between site and relay; revoke it first")
            post = None
            if member.address:
                certificate = certify_server(self._authority, member.address, public.signing)
                post = RelayEndpoint(address=member.address, certificate=certificate)
            members[name] = member
        own = {"name": name, "key": member.key, "relay": post} | ({"address": relay.address} if relay else {})
        return Invitation.model_validate(dict(self.federation) | own)

    def revoke(self, name: str) -> None:
        with self._changing_members() as members:
            if name not in members:
                raise InputError(f"{name!r} is no member")
            if behind := [site for site, member in members.items() if member.via == name]:
                raise InputError(f"{behind[0]} connects through {name}; revoke it, or invite it again without --via")
            del members[name]

    def members(self) -> dict[str, Member]:
        return self._read(_MEMBERS, dict[str, Member])

    def state(self) -> CoordinatorState:
        return self._read(_STATE, CoordinatorState)

    def save(self, state: CoordinatorState) -> None:
        _replace(self._folder / _STATE, msgspec.json.encode(state))

    def tls_identity(self) -> bytes:
        key = ec.generate_private_key(ec.SECP384R1())
        return tls_identity(key, certify_server(self._authority, self.federation.address, key.public_key()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with filelock.FileLock(self._folder / "coordinator.lock", timeout=0):
                yield
        except filelock.Timeout:
            raise InputError("another coordinator is running from this folder", self._folder) from None

    @contextmanager
    def _changing_members(self) -> Iterator[dict[str, Member]]:
        with filelock.FileLock(self._folder / "members.lock"):
            yield (members := self.members())
            _replace(self._folder / _MEMBERS, msgspec.json.format(msgspec.json.encode(members)))

    def _read(self, name: str, kind: type[Stored]) -> Stored:
        try:
            return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
        except msgspec.DecodeError as error:
            raise InputError(f"is damaged: {error}", self._folder / name) from None


def _replace(path: Path, content: bytes) -> None:
    """Write a file atomically and durably."""
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
