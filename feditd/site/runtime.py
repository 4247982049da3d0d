"""Where the service listens, which topics it uses and what it computes on."""

from typing import Literal

from pydantic import Field

from feditd.site.section import Section, SitePath


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    grace_hours: int = Field(default=12, ge=0, le=24 * 14)


class KafkaSettings(Section):
    topics: tuple[str, ...] = Field(default=("feditd.events",), min_length=1)
    prefix: str = Field(default="feditd", pattern=r"^[A-Za-z0-9._-]{1,100}$")
    shards: int = Field(default=4, ge=1, le=256)
    retention_hours: int = Field(default=72, ge=1)


class ModelSettings(Section):
    backbone: SitePath | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
