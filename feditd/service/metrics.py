"""Every metric, in one list. No label ever holds a person, a host or an address."""

from prometheus_client import Counter, Gauge, Histogram

LINES = Counter("feditd_lines", "Lines that intake took in, by what became of them.", ["outcome"])
EVENTS_COUNTED = Counter("feditd_events_counted", "Events added to a day.")
EVENTS_DROPPED = Counter("feditd_events_dropped", "Events not counted: repeats, and those of erased people.")
DAYS_SCORED = Counter("feditd_days_scored", "Days scored, rescoring included.")
SCORING_SECONDS = Histogram("feditd_scoring_seconds", "Time that one round of the inference worker takes.")
FINDINGS = Counter("feditd_findings", "Findings raised.")
ROLE_UP = Gauge("feditd_role_up", "1 while a role is doing its work, 0 while it starts or fails.", ["role"])
ROLE_FAILURES = Counter("feditd_role_failures", "Times that a role failed and started again.", ["role"])
