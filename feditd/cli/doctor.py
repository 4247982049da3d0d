"""feditd doctor"""

import typer

from feditd.cli import options
from feditd.errors import FeditdError


def doctor(
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    model: options.ModelFolder = None,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    database: options.Database = None,
) -> None:
    """Check the configuration, connections, model and device that `serve` would use with the same options."""
    from feditd.config import load_site
    from feditd.service.admin.doctor import Doctor
    from feditd.service.monitoring.logging import configure_logging
    from feditd.service.runtime import Stores

    configure_logging()
    failed = []
    for result in Doctor(load_site(site_file), Stores(data, kafka, redis, database), model).examine():
        verdict = "DUE" if result.is_due else "ok" if result.passed else "FAILED"
        typer.echo(f"{verdict:7}{result.check:11}{result.detail}")
        failed += [] if result.passed else [result.check]
    if failed:
        raise FeditdError(f"checks failed: {', '.join(failed)}")
