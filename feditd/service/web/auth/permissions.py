"""What each role may do. Analysts see incidents but no names. Privacy officers decide on names but see no incidents."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from fastapi import HTTPException

from feditd.config.access import RoleName

Permission = Literal[
    "events:write",
    "status:read",
    "findings:read",
    "cases:read",
    "cases:write",
    "requests:read",
    "watchlists:manage",
    "privacy:manage",
    "models:read",
    "models:write",
    "feeds:manage",
    "accounts:manage",
    "accounts:confirm",
    "audit:read",
    "account:own",  # password, tokens and signing out; no token has it
]

GRANTS: dict[RoleName, set[Permission]] = {
    "analyst": {
        *("status:read", "findings:read", "cases:read", "cases:write", "requests:read", "watchlists:manage"),
        *("models:read", "models:write"),
    },
    "privacy_officer": {
        *("status:read", "requests:read", "watchlists:manage", "privacy:manage", "accounts:confirm", "audit:read"),
    },
    "administrator": {
        *("events:write", "status:read", "models:read", "models:write", "feeds:manage", "accounts:manage"),
        *("accounts:confirm", "audit:read"),
    },
}
# An administrator may be behind such an account. With cases alone they could post events in someone's name, and see
# which pseudonym gets them.
UNCONFIRMED: frozenset[Permission] = frozenset({"status:read"})


@dataclass(frozen=True)
class Caller:
    name: str
    permissions: frozenset[Permission]
    roles: tuple[RoleName, ...] = ()
    own: frozenset[int] = frozenset()  # who they are in the logs and, for an analyst, whom they once looked up
    credential: int | None = None
    unconfirmed: bool = False
    kept_from_names: bool = False  # they have seen incidents, so a second person must approve each name for them

    def require_names(self) -> None:
        """Call before anything that ties an account to a pseudonym on the caller's word alone."""
        if self.kept_from_names:
            raise HTTPException(
                403,
                "you are or were an analyst, so you cannot tie accounts to pseudonyms alone; "
                "this needs a privacy officer who has never been one",
            )


SITE_TOKEN = Caller("site token", frozenset(("events:write", "findings:read", "status:read")))


def granted(roles: Collection[RoleName]) -> frozenset[Permission]:
    return frozenset(permission for role in roles for permission in GRANTS[role])
