"""What a long-running process writes to standard error, as text or as JSON."""

import logging
import os

from pythonjsonlogger.json import JsonFormatter

from feditd.errors import InputError


def configure_logging(level: int = logging.INFO) -> None:
    """Log to standard error. The format comes from the environment, which child processes share."""
    names = {"levelname": "level", "name": "logger", "threadName": "thread"}
    formats = {
        "text": logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"),
        "json": JsonFormatter([*names, "message"], rename_fields=names, timestamp="time"),
    }
    if (chosen := os.environ.get("FEDITD_LOG_FORMAT") or "text") not in formats:
        raise InputError("must be text or json", "FEDITD_LOG_FORMAT")
    handler = logging.StreamHandler()
    handler.setFormatter(formats[chosen])
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("feditd").setLevel(level)
    # While a broker is down these log every attempt to reach it; the role says so once.
    for name in ("kafka", "aiokafka"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
