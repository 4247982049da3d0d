"""The site file's keys for network flows."""

from typing import Literal

from pydantic import Field

from feditd.config.section import Section, SitePath


class FlowSettings(Section):
    model: SitePath | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)  # in place of the model's own
    topics: tuple[str, ...] = ()  # else PREFIX.flows
    labelled: tuple[SitePath, ...] = ()  # the flows that this site trains on in a federation
    features: Literal["all", "shared"] = "all"  # of a federation's model


class FlowKeys(Section):
    flows: FlowSettings = FlowSettings()
