"""The metrics of network flows."""

from prometheus_client import Counter

FLOW_LINES = Counter("feditd_flow_lines", "Lines of flows taken in, by what became of them.", ["outcome"])
HOSTILE_FLOWS = Counter("feditd_hostile_flows", "Flows that were flagged, each counted once.")
