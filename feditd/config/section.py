"""What every part of the site file has in common."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

_LONGEST_NAME_BYTES = 255


class Section(BaseModel):
    """A table of the site file. Every key has a default, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@cache
def _zones() -> dict[str, str]:
    """Cached: listing them opens hundreds of files, and a site file may give one for each of thousands of people."""
    return {zone.lower(): zone for zone in available_timezones()}


def _zone(name: str) -> str:
    if zone := _zones().get(name.strip().lower()):
        return zone
    raise ValueError(f"{name!r} is not a time zone such as 'Europe/Berlin'")


def _beside_site_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    if any("\0" in part or len(os.fsencode(part)) > _LONGEST_NAME_BYTES for part in path.parts):
        raise ValueError("is not a name that a file can have")
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]!r}") from None


Zone = Annotated[str, AfterValidator(_zone)]
Domain = Annotated[str, AfterValidator(lambda name: name.strip().lower().lstrip("*@.").removeprefix("www."))]
SitePath = Annotated[Path, AfterValidator(_beside_site_file)]
