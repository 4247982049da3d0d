"""The site file's keys for incidents, rules, responses and privacy."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from feditd.config.feeds import Severity
from feditd.config.secrets import Secret, Url
from feditd.config.section import Section, SitePath

Slug = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,49}$")]


class IncidentSettings(Section):
    daily_budget: int = Field(default=20, ge=1, le=10_000)
    longest_exception_days: int = Field(default=180, ge=1, le=3650)
    leaver_days: int = Field(default=60, ge=0, le=3650)


class RuleSettings(Section):
    """Under the name of a default rule, the keys given replace its own."""

    # Which events it is about. Without any of these, it is about days.
    products: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    behaviours: tuple[str, ...] = ()
    event: str | None = Field(default=None, max_length=4000)
    unless: str | None = Field(default=None, max_length=4000)

    subject: Literal["account", "address"] = "account"
    when: str | None = Field(default=None, max_length=4000)
    title: str | None = Field(default=None, max_length=200)
    severity: Severity | None = None
    technique: str | None = Field(default=None, pattern=r"^T[0-9]{4}(\.[0-9]{3})?$")  # in MITRE ATT&CK
    enabled: bool = True

    @property
    def is_on_events(self) -> bool:
        return bool(self.products or self.operations or self.behaviours or self.event or self.unless)

    @property
    def is_on_days(self) -> bool:
        return self.subject == "account" and not self.is_on_events


class ResponseSettings(Section):
    title: str
    url: Url
    secret: Secret
    ca_file: SitePath | None = None
    carries_account: bool = True


class PrivacySettings(Section):
    second_person: bool = True
    reveal_hours: float = Field(default=8, gt=0, le=24 * 30)
    evidence_days: int = Field(default=180, ge=1)
    history_days: int = Field(default=365, ge=1)
    incident_days: int = Field(default=730, ge=1)


class AlertKeys(Section):
    incidents: IncidentSettings = IncidentSettings()
    rules: dict[Slug, RuleSettings] = Field(default_factory=dict)
    watchlists: dict[Slug, Annotated[float, Field(ge=1, le=10)]] = Field(default_factory=dict)
    responses: dict[Slug, ResponseSettings] = Field(default_factory=dict)
    privacy: PrivacySettings = PrivacySettings()
