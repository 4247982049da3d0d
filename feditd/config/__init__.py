"""The site file: an organisation's configuration."""

import codecs
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError, field_validator

from feditd.config.access import AccessKeys
from feditd.config.alerts import AlertKeys
from feditd.config.federation import FederationKeys
from feditd.config.feeds import FeedKeys
from feditd.config.flows import FlowKeys
from feditd.config.learning import LearningKeys
from feditd.config.pull import PullKeys
from feditd.config.runtime import KafkaSettings, ModelSettings, ServiceSettings
from feditd.config.section import Domain, Section, Zone
from feditd.config.sources import DateOrder as DateOrder
from feditd.config.sources import SourceKeys
from feditd.errors import InputError


def _known_web_category(name: str) -> str:
    from feditd.stream.vocabulary.behaviours import WEB_CATEGORIES  # imports Polars, which is slow

    # A competitor's domains also classify mail, and have a key of their own.
    if name not in (names := [one for one in WEB_CATEGORIES if one != "competitor"]):
        raise ValueError(f"{name!r} is none of {', '.join(names)}")
    return name


class PersonSettings(Section):
    timezone: Zone | None = None
    aliases: tuple[str, ...] = ()


class Site(AccessKeys, AlertKeys, FeedKeys, LearningKeys, FederationKeys, SourceKeys, PullKeys, FlowKeys):
    timezone: Zone = "UTC"
    date_order: DateOrder | None = None
    encoding: str = "utf-8-sig"
    internal_domains: tuple[Domain, ...] = ()
    competitor_domains: tuple[Domain, ...] = ()
    domains: dict[Annotated[str, AfterValidator(_known_web_category)], tuple[Domain, ...]] = Field(default_factory=dict)
    people: dict[str, PersonSettings] = Field(default_factory=dict)
    service: ServiceSettings = ServiceSettings()
    kafka: KafkaSettings = KafkaSettings()
    model: ModelSettings = ModelSettings()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(codecs.lookup(name).name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return name


def load_site(path: Path | None) -> Site:
    """Read a site file, or give the defaults for `None`. Raises `InputError` naming the key at fault."""
    if path is None:
        return Site()
    try:
        return Site.model_validate(tomllib.loads(path.read_text("utf-8-sig")), context={"folder": path.parent})
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", path) from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        if first["type"] == "extra_forbidden":
            raise InputError(f"unknown key {key!r}", path) from None
        raise InputError(f"{key}: {first['msg'].removeprefix('Value error, ')}", path) from None
    except (ValueError, RecursionError) as error:  # tomllib raises these for huge numbers and deep nesting
        raise InputError(f"is not TOML: {error}", path) from None
