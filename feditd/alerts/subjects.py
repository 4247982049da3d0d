"""Subjects: what a finding or an incident is about. All that differs between their kinds is declared here.

A subject of any kind has an id, a key and a sealed name in the table `people`. Other tables hold that id as `person`.
"""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, NamedTuple

from pydantic import GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from feditd.stream.identity.pseudonyms import (
    PERSON_PREFIX,
    SERVICE_PREFIX,
    is_pseudonym,
    is_service,
    normal_pseudonym,
    parse_pseudonym,
    pseudonym,
)

_BETWEEN_PARTS = " > "


class Total(NamedTuple):
    """A count of all that a subject did in a day. An exception names it in place of behaviours and rules."""

    name: str  # stored beside behaviours' names, so it must differ from them
    words: str  # in the form that makes an exception


@dataclass(frozen=True, kw_only=True)
class SubjectKind:
    name: str  # stored, and the API's `kind`
    prefix: str  # of its pseudonyms
    title: str  # in the queue's filter
    name_parts: tuple[str, ...]  # what its name consists of: "account", "source" or "target"
    needs_approval: bool  # whether seeing or sending its name does; if not, every analyst and feed gets the name
    has_days: bool  # whether its events are kept and scored by day, so that it has a page and labels
    temporary: bool = False  # whether its name and key are deleted once nothing refers to it
    threat: str  # the type of its findings in OCSF
    model_notice: str  # the `kind` of a notice of a model's finding; no two kinds of subject share one
    rule_notice: str | None = None  # likewise, of a finding that only rules raised
    heading: str | None = None  # what its findings' titles start with
    total: Total | None = None

    def pseudonym(self, subject: int) -> str:
        return pseudonym(subject, self.prefix)

    def join_name(self, *parts: str) -> str:
        return _BETWEEN_PARTS.join(parts)

    def split_name(self, name: str) -> dict[str, str]:
        """Return each of `name_parts`, which is empty where the name lacks it."""
        return dict(zip_longest(self.name_parts, name.split(_BETWEEN_PARTS, len(self.name_parts) - 1), fillvalue=""))


KINDS: dict[str, SubjectKind] = {}


def declare(kind: SubjectKind) -> SubjectKind:
    KINDS[kind.name] = kind
    return kind


PERSON = declare(
    SubjectKind(
        name="person",
        prefix=PERSON_PREFIX,
        title="People",
        name_parts=("account",),
        needs_approval=True,
        has_days=True,
        threat="Insider threat",
        model_notice="insider",
        rule_notice="rule",
    )
)
SERVICE = declare(
    replace(
        PERSON,
        name="service",
        prefix=SERVICE_PREFIX,
        title="Services",
        threat="Service account misuse",
        model_notice="service",
        rule_notice="service_rule",
    )
)
FAILURES = Total("failures", "All failed logons from this address")
ADDRESS = declare(
    SubjectKind(
        name="address",
        prefix="A",
        title="Addresses",
        name_parts=("source",),
        needs_approval=False,
        has_days=False,
        temporary=True,
        threat="Attack on many accounts",
        model_notice="address",
        rule_notice="address",  # only rules raise its findings
        total=FAILURES,
    )
)
SITE = declare(
    replace(
        ADDRESS,
        name="site",
        prefix="W",
        title="Whole site",
        name_parts=("target",),
        threat="Site-wide change",
        model_notice="site",
        rule_notice="site",
        total=None,
    )
)
FLOWS = Total("flows", "All flows between these addresses")
ADDRESS_PAIR = declare(
    SubjectKind(
        name="flow",
        prefix="N",
        title="Network",
        name_parts=("source", "target"),
        needs_approval=False,
        has_days=False,
        temporary=True,
        threat="Network intrusion",
        model_notice="network",
        heading="Hostile network flows",
        total=FLOWS,
    )
)


def account_kind(subject: int) -> SubjectKind:
    """Return the kind of a subject that has days."""
    return SERVICE if is_service(subject) else PERSON


def kinds_by_notice() -> dict[str, SubjectKind]:
    return {notice: kind for kind in KINDS.values() for notice in (kind.model_notice, kind.rule_notice) if notice}


KindName = Annotated[str, GetPydanticSchema(lambda *_: literal_schema(list(KINDS)))]
NoticeKind = Annotated[str, GetPydanticSchema(lambda *_: literal_schema(list(kinds_by_notice())))]


def prefixes() -> list[str]:
    return [kind.prefix for kind in KINDS.values()]


def is_subject(text: str) -> bool:
    """Whether typed text has the form of a pseudonym of any kind."""
    return is_pseudonym(text.strip(), prefixes())


def parse_subject(text: str) -> int:
    """Read a typed pseudonym of any kind. Raises `InputError` if it is none."""
    return parse_pseudonym(text.strip(), prefixes())


def normal_subject(text: str) -> str:
    return normal_pseudonym(text.strip(), prefixes())
