"""The site file's keys for signing in to the console."""

from typing import Literal

from pydantic import Field, HttpUrl

from feditd.config.secrets import Secret, Url
from feditd.config.section import Section

RoleName = Literal["analyst", "privacy_officer", "administrator"]


class OidcSettings(Section):
    issuer: Url
    client_id: str
    client_secret: Secret
    scopes: str = "openid profile email"
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    roles: dict[str, RoleName] = Field(min_length=1)  # by group


class AccessSettings(Section):
    url: HttpUrl | None = None  # where browsers reach the console, for its cookies and for links in messages
    session_hours: float = Field(default=12, gt=0, le=24 * 30)
    oidc: OidcSettings | None = None


class AccessKeys(Section):
    access: AccessSettings = AccessSettings()
