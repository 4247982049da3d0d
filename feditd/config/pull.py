"""The site file's keys for logs that the service fetches from a vendor's API."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from feditd.config.feeds import FeedName
from feditd.config.secrets import Secret, Url
from feditd.config.section import Section, SitePath

ContentType = Literal["Audit.AzureActiveDirectory", "Audit.Exchange", "Audit.SharePoint", "Audit.General", "DLP.All"]


class Microsoft365Pull(Section):
    kind: Literal["microsoft-365"]
    tenant: UUID
    client_id: UUID
    client_secret: Secret
    content: tuple[ContentType, ...] = Field(
        default=("Audit.AzureActiveDirectory", "Audit.Exchange", "Audit.SharePoint", "Audit.General"), min_length=1
    )
    url: Url = "https://manage.office.com/"
    login_url: Url = "https://login.microsoftonline.com/"
    ca_file: SitePath | None = None


class OktaPull(Section):
    kind: Literal["okta"]
    url: Url
    token: Secret | None = None
    client_id: str | None = None
    key_file: SitePath | None = None  # the service application's private key, as a JWK
    backfill_days: int = Field(default=90, ge=0, le=90)
    ca_file: SitePath | None = None

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if not bool(self.client_id) == bool(self.key_file) != bool(self.token):
            raise ValueError("give either token, or client_id and key_file")
        return self


class PullKeys(Section):
    pull: dict[FeedName, Annotated[Microsoft365Pull | OktaPull, Field(discriminator="kind")]] = Field(
        default_factory=dict
    )
