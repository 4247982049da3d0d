"""What each role may do. Analysts see cases but no names, privacy officers decide on names but see no cases."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from feditd.site.cases import RoleName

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
    "audit:read",
    "account:own",  # password, tokens and signing out; no token has it
]

GRANTS: dict[RoleName, set[Permission]] = {
    "analyst": {
        *("status:read", "findings:read", "cases:read", "cases:write", "requests:read", "watchlists:manage"),
        *("models:read", "models:write"),
    },
    "privacy_officer": {"status:read", "requests:read", "watchlists:manage", "privacy:manage", "audit:read"},
    "administrator": {
        *("events:write", "status:read", "models:read", "models:write", "feeds:manage", "accounts:manage"),
        "audit:read",
    },
}


@dataclass(frozen=True)
class Caller:
    name: str
    permissions: frozenset[Permission]
    roles: tuple[RoleName, ...] = ()
    own: frozenset[int] = frozenset()  # who they are in the logs
    credential: int | None = None


SITE_TOKEN = Caller("site token", frozenset(("events:write", "findings:read", "status:read")))


def granted(roles: Collection[RoleName]) -> frozenset[Permission]:
    return frozenset(permission for role in roles for permission in GRANTS[role])
