"""Flower's deployment runtime as the transport. Only this package uses Flower, and it relies on the pinned release."""

import logging
import os

# Flower reads these when it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"

# Flower logs every message twice, and feditd reports failures itself.
logging.getLogger("flwr").disabled = True
