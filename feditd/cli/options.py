"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DATA = Path("feditd-data")

Logs = Annotated[
    list[str], typer.Argument(help="Log files, archives, folders or s3://bucket/prefix.", show_default=False)
]
SiteFile = Annotated[Path | None, typer.Option("--site", help="The site file (TOML).", envvar="FEDITD_SITE")]
Format = Annotated[str | None, typer.Option(help="The logs' format, if it is not to be recognised.")]
Rejects = Annotated[Path | None, typer.Option(help="Where to keep unreadable lines; else in a temporary file.")]
ModelFolder = Annotated[Path | None, typer.Option("--model", help="A trained model's folder; else the starter.")]
Users = Annotated[Path | None, typer.Option(help="Only the accounts in this file, one on each line.")]
Labels = Annotated[Path, typer.Option(help="A CERT answers folder, or a CSV of user,day,label.", show_default=False)]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same result.")]

Data = Annotated[Path, typer.Option(help="The service's folder: its key, its token and, embedded, its data.")]
Kafka = Annotated[str | None, typer.Option(help="Kafka servers, as host:port,host:port.", envvar="FEDITD_KAFKA")]
Redis = Annotated[str | None, typer.Option(help="Redis, as redis://host:port/0.", envvar="FEDITD_REDIS")]
Database = Annotated[
    str | None, typer.Option(help="PostgreSQL, as postgresql://user@host/name.", envvar="FEDITD_DATABASE")
]
