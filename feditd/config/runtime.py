"""Where the service listens, how it reaches Kafka, and which device runs the model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from feditd.config.secrets import ClientCertificate, Secret
from feditd.config.section import Section, SitePath


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    grace_hours: int = Field(default=12, ge=0, le=24 * 14)


class SaslSettings(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str | Secret
    password: Secret


class KafkaSettings(ClientCertificate):
    topics: tuple[str, ...] = Field(default=("feditd.events",), min_length=1)
    prefix: str = Field(default="feditd", pattern=r"^[A-Za-z0-9._-]{1,100}$")
    shards: int = Field(default=4, ge=1, le=256)
    retention_hours: int = Field(default=72, ge=1)
    tls: bool | None = None  # unless it is given, a certificate or a login turns it on
    ca_file: SitePath | None = None  # else the system's authorities
    sasl: SaslSettings | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.certificate_file or self.sasl) if self.tls is None else self.tls

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if (self.ca_file or self.certificate_file) and not self.uses_tls:
            raise ValueError("certificates are given, but tls is false")
        return self


USUAL_FALSE_FINDINGS = 3


class ModelSettings(Section):
    backbone: SitePath | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    # The most findings a day that the model aims to raise on 1,000 innocent people at work.
    false_findings_per_1000: float = Field(default=USUAL_FALSE_FINDINGS, ge=0.1, le=30)
