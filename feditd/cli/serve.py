"""feditd serve"""

from typing import Annotated, Literal

import typer

from feditd.cli import options
from feditd.errors import InputError


def serve(
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8470,
    host: Annotated[str | None, typer.Option(help="The address to listen on; else the site's, or loopback.")] = None,
    model: options.ModelFolder = None,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    database: options.Database = None,
    role: Annotated[
        list[str] | None, typer.Option(help="In a cluster, run only this role; may be repeated. See docs/service.md.")
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None, typer.Option(help="Where models run; else the site's model.device.")
    ] = None,
) -> None:
    """Run the service: embedded, or as a cluster with --kafka, --redis and --database."""
    from feditd.config import load_site
    from feditd.detector.model.devices import choose_device
    from feditd.detector.model.model import Model
    from feditd.service.app import ROLES, Server
    from feditd.service.monitoring.logging import configure_logging
    from feditd.service.runtime import Stores

    if any([kafka, redis, database]) and not all([kafka, redis, database]):
        raise InputError("a cluster needs all of --kafka, --redis and --database")
    roles = [name.strip() for names in role or ROLES for name in names.split(",")]
    if unknown := [name for name in roles if name not in ROLES]:
        raise InputError(f"unknown role {unknown[0]!r}; choose from {', '.join(ROLES)}")
    if role and not kafka:
        raise InputError("--role is for a cluster; the embedded service runs every role")
    site = load_site(site_file)
    configure_logging()
    if device:
        site = site.model_copy(update={"model": site.model.model_copy(update={"device": device})})
        choose_device(site.model)  # a trainer would otherwise look healthy, and fail only when it has work
    stores = Stores(data, kafka, redis, database)
    with Server(site, stores, Model.load(model), host or site.service.host, port, roles) as server:
        server.run()
