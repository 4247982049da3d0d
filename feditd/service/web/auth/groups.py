"""From the groups in a sign-on provider's token to roles."""

from typing import Any

from feditd.config.access import OidcSettings, RoleName
from feditd.errors import InputError

_MOST_SHOWN = 20


def groups_in(claims: dict[str, Any], claim: str) -> list[str] | None:
    """Return `None` if the claim is missing. A dot in its name may lead into an object, as in `realm_access.roles`."""
    if claim in claims:
        value = claims[claim]
        return [group for group in (value if isinstance(value, list) else [value]) if isinstance(group, str)]
    for name, inner in claims.items():
        if claim.startswith(f"{name}.") and isinstance(inner, dict):
            return groups_in(inner, claim.removeprefix(f"{name}."))
    return None


def roles_of(groups: list[str] | None, settings: OidcSettings) -> set[RoleName]:
    """Raises `InputError`, with the cause and the remedy, if the groups give no roles that an account may have."""
    if groups is None:
        raise InputError(
            f"the provider sent no claim {settings.groups_claim!r}: either you are in no group, or it does not send "
            "them. In Keycloak, add a Group Membership mapper with that claim name to the client, or use realm roles "
            'with access.oidc.groups_claim = "realm_access.roles"'
        )
    # Keycloak sends paths. /soc is the group soc, but /guests/soc is another.
    names = {*groups, *(group.removeprefix("/") for group in groups)}
    roles = {role for group, role in settings.roles.items() if group in names}
    if not roles:
        raise InputError(
            f"none of your groups has a role here: the claim {settings.groups_claim!r} has {_listed(groups)}, and "
            f"access.oidc.roles has {_listed(list(settings.roles))}; join one of those, or add yours to the site file"
        )
    if "administrator" in roles and len(roles) > 1:
        theirs = _listed([group for group in settings.roles if group in names])
        raise InputError(f"an administrator can have no other role, but your groups {theirs} give both; leave one")
    return roles


def _listed(groups: list[str]) -> str:
    return ", ".join(map(repr, sorted(groups)[:_MOST_SHOWN])) + ", …" * (len(groups) > _MOST_SHOWN) or "none"
