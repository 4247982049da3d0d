"""The federation's metrics."""

from prometheus_client import Counter, Gauge

CONNECTED = Gauge(
    "feditd_federation_connected", "1 while this process is connected to a coordinator or relay.", ["task"]
)
ROUNDS = Counter("feditd_federation_rounds", "Rounds in which this site sent, agreed or rejected.", ["task", "outcome"])
BYTES_SENT = Counter("feditd_federation_sent_bytes", "Bytes of updates and checkpoints that left this site.", ["task"])
