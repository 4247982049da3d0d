"""feditd rebuild"""

from contextlib import ExitStack, closing
from dataclasses import replace

import typer

from feditd.cli import options
from feditd.errors import InputError


def rebuild(
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    database: options.Database = None,
) -> None:
    """Compute days, baselines and scores again from the archived events. It notifies nobody.

    A running service does the work. If you interrupt this, it carries on; a stopped one does so at its next start.
    """
    from feditd.cli.terminal import err, progress
    from feditd.config import load_site
    from feditd.service.admin.rebuild import (
        begin_rebuild,
        counting,
        require_success,
        scoring,
        wait_for_service,
        work_here,
    )
    from feditd.service.runtime import Runtime, Stores

    if any([kafka, redis, database]) and not (redis and database):
        raise InputError("a cluster needs --redis and --database")
    site, stores = load_site(site_file), Stores(data, kafka, redis, database).existing()
    with ExitStack() as stack:
        is_stopped = not database and stores.lock(stack)
        stores = replace(stores, create=is_stopped and site_file is not None)
        runtime = stack.enter_context(closing(Runtime(site, stores)))
        before, after = runtime.site_changes.before, runtime.site_changes.after
        if (is_stopped or database) and site_file is None and before.has_site_file:
            raise InputError("the service last ran with a site file; pass it as --site")
        if not is_stopped and site_file and (before.digests, before.changed) != (after.digests, after.changed):
            raise InputError("the service was started with other settings; restart it with this file first", site_file)
        if database:
            err.print("The roles sequencer and scorer do the work, and must be running.")
        work = work_here(runtime) if is_stopped else wait_for_service
        begin_rebuild(runtime)
        for doing, stage in (("People counted again", counting), ("People scored again", scoring)):
            with progress(doing) as show:
                most = 0
                for waiting in stage(runtime, work):
                    show((most := max(most, waiting)) - waiting, most)
        require_success(runtime)
    typer.echo("Rebuilt: days, baselines and scores now follow the archived events.")
