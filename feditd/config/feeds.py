"""The site file's keys for the SOC's feeds."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from feditd.config.secrets import ClientCertificate, Secret, Url
from feditd.config.section import Section, SitePath

KAFKA_FEED = "kafka"  # the findings topic, which every cluster has

Severity = Literal["low", "medium", "high", "critical"]


class Destination(ClientCertificate):
    least_severity: Severity = "low"
    ca_file: SitePath | None = None


class WebhookFeed(Destination):
    kind: Literal["webhook"]
    url: Url
    secret: Secret


class SplunkFeed(Destination):
    kind: Literal["splunk"]
    url: Url
    token: Secret
    index: str | None = None


class ChatFeed(Destination):
    kind: Literal["slack", "teams"]
    url: Secret  # a secret, because the URL alone allows posting to the channel
    least_severity: Severity = "high"


class SyslogFeed(Destination):
    kind: Literal["syslog"]
    host: str = Field(min_length=1, max_length=253)
    port: int | None = Field(default=None, ge=1, le=65535)
    transport: Literal["tls", "tcp", "udp"] = "tls"

    @model_validator(mode="after")
    def _certificate_is_used(self) -> Self:
        if self.certificate_file and self.transport != "tls":
            raise ValueError('a certificate_file needs transport = "tls"')
        return self


Feed = Annotated[WebhookFeed | SplunkFeed | ChatFeed | SyslogFeed, Field(discriminator="kind")]
FeedName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,40}$")]


class FeedKeys(Section):
    feeds: dict[FeedName, Feed] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _kafka_is_taken(self) -> Self:
        if KAFKA_FEED in self.feeds:
            raise ValueError(f"feeds.{KAFKA_FEED} is the name of the findings topic; choose another")
        return self
