"""The site file's keys for federation."""

from typing import Annotated

from pydantic import Field, StringConstraints

from feditd.config.section import Section

SiteKeyText = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^fk1\.[A-Za-z0-9_-]{112}$")]


class FederationSettings(Section):
    peers: dict[str, SiteKeyText] = Field(default_factory=dict)  # the other sites' keys, verified out of band
    epsilon: float = Field(default=10, gt=0, allow_inf_nan=False)  # the privacy budget, where the terms add noise
    delta: float = Field(default=1e-5, gt=0, lt=1)


class FederationKeys(Section):
    federation: FederationSettings = FederationSettings()
