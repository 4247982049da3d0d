"""Every metric, in one list that also feeds the manual. No label ever holds a person, a host or an address."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily

disable_created_metrics()  # type: ignore[no-untyped-call]

TASKS = ("days", "flows")
_SIZES = (1, 10, 100, 1000, 10_000, 100_000, 1_000_000)
_DELAYS_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800)


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    roles: str  # whose processes report it
    meaning: str
    labels: tuple[str, ...] = ()

    def reading(self, values: float | Mapping[Any, float]) -> GaugeMetricFamily:
        """For a gauge that is read at each scrape: its value, or a value for each value of its labels."""
        family = GaugeMetricFamily(self.name, self.meaning, labels=self.labels)
        for label, value in values.items() if isinstance(values, Mapping) else [("", values)]:
            family.add_metric([label] if isinstance(label, str) else label, value)
        return family


LISTED: list[Metric] = []


def _listed(metric: Metric) -> Metric:
    LISTED.append(metric)
    return metric


def _counter(name: str, roles: str, meaning: str, **labels: Sequence[str]) -> Counter:
    """Labels start at zero for the values given, since Prometheus cannot see the increase that begins a series."""
    metric = _listed(Metric(f"feditd_{name}_total", "counter", roles, meaning, tuple(labels)))
    counter = Counter(metric.name, meaning, metric.labels)
    for values in itertools.product(*labels.values()) if labels else ():
        counter.labels(*values)
    return counter


def _gauge(name: str, roles: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(_listed(Metric(f"feditd_{name}", "gauge", roles, meaning, labels)).name, meaning, labels)


def _histogram(name: str, roles: str, meaning: str, buckets: Sequence[float]) -> Histogram:
    return Histogram(_listed(Metric(f"feditd_{name}", "histogram", roles, meaning)).name, meaning, buckets=buckets)


def _site(name: str, meaning: str, *labels: str) -> Metric:
    return _listed(Metric(f"feditd_{name}", "gauge", "api", meaning, labels))


def _coordinator(name: str, meaning: str, *labels: str) -> Metric:
    return _listed(Metric(f"feditd_coordinator_{name}", "gauge", "coordinator", meaning, labels))


_gauge("info", "all", "1, with the program's version.", "version").labels(version("feditd")).set(1)
ROLE_UP = _gauge("role_up", "all", "1 while a role is doing its work, 0 while it starts, fails or stalls.", "role")
ROLE_FAILURES = _counter("role_failures", "all", "Times that a role failed and started again.", role=())

LINES = _counter(
    "lines",
    "api, intake, follow, pull",
    "Lines taken in, by what became of them.",
    outcome=("event", "ignored", "rejected"),
)
INTAKE_BATCH = _histogram(
    "intake_batch_events", "api, intake, follow, pull", "Events in a batch that was taken in.", _SIZES
)
EVENTS_COUNTED = _counter("events_counted", "sequencer", "Events added to a day.")
EVENTS_DROPPED = _counter(
    "events_dropped", "sequencer", "Events not counted: repeats, those of erased people, and those set aside."
)
FLOW_LINES = _counter(
    "flow_lines",
    "api, flows",
    "Lines of flows taken in, by what became of them.",
    outcome=("flow", "ignored", "rejected"),
)
HOSTILE_FLOWS = _counter("hostile_flows", "api, flows", "Flows that were flagged, each counted once.")

DAYS_SCORED = _counter("days_scored", "scorer", "Days scored, rescoring included.")
SCORING_BATCH = _histogram("scoring_batch_days", "scorer", "Days scored in one round.", _SIZES)
SCORING_SECONDS = _histogram("scoring_seconds", "scorer", "Time that one round of scoring takes.", _DELAYS_S)
FINDING_DELAY = _histogram(
    "event_to_finding_seconds",
    "scorer",
    "Time from intake taking a person's oldest unscored event until the score, and any finding, is stored.",
    _DELAYS_S,
)
FINDINGS = _counter("findings", "scorer, api, flows", "Findings raised.")
MODEL = _gauge("model", "scorer", "1 for the version that this process scores with.", "version")
DEVICE = _gauge("device", "scorer", "1 for what this process scores on: cpu or cuda.", "device")
MODEL_UNUSABLE = _gauge(
    "model_unusable", "scorer", "1 while the active model cannot be loaded, and an earlier one scores."
)

TRAINER_JOBS = _counter(
    "trainer_jobs",
    "trainer",
    "The trainer's jobs, by kind and outcome.",
    kind=("train", "gate", "shadow", "promote"),
    outcome=("done", "failed"),
)
DRIFT = _gauge(
    "score_drift", "trainer", "Population stability index of last week's scores against the four weeks before."
)
DRIFTED = _gauge("scores_drifted", "trainer", "1 while the scores or the flag rate have shifted markedly.")

FEED_ATTEMPTS = _counter(
    "feed_messages", "feed", "Messages by what became of an attempt: delivered, refused or failed.", feed=(), outcome=()
)
FEED_WAITING = _gauge("feed_waiting", "feed", "Messages in the outbox that are still to be delivered.", "feed")
FEED_REFUSED = _gauge("feed_refused", "feed", "Messages that a receiver refused, kept for an operator.", "feed")
FEED_DELAY = _gauge("feed_delay_seconds", "feed", "The age of the oldest message that is waiting.", "feed")

CONNECTED = _gauge("federation_connected", "federation", "1 while this process is connected to a coordinator.", "task")
ROUNDS = _counter(
    "federation_rounds",
    "federation",
    "Rounds at this site, by what became of them.",
    task=TASKS,
    outcome=("sent", "agreed", "rejected", "failed", "missed"),
)
BYTES_SENT = _counter("federation_sent_bytes", "federation", "Bytes of updates and checkpoints sent.", task=TASKS)

MEASURED = _site("measured", "1 if this part of the site could be read just now: pipeline or database.", "part")
LAG = _site("lag", "Work that waits for a stage: records for intake, frames for sequencer, people for scorer.", "stage")
SOURCE_SILENT = _site(
    "source_silent", "1 for a kind of log that has had no plausible date for over three dates.", "source"
)
SOURCE_HEARD = _site("source_last_day_timestamp_seconds", "The start of a source's latest plausible date.", "source")
PULL_FAILING = _site("pull_failing", "1 while an API or a bucket cannot be read, or no process reads it.", "source")
WRONG_CLOCK = _site(
    "wrong_clock_events",
    "Events dated ahead or behind, until their source has had none for a day.",
    "source",
    "direction",
)
SET_ASIDE = _site(
    "set_aside", "What a stage always fails on: events for counting, days for closing and scoring.", "stage"
)
FRAME_LOSSES = _site("frame_losses", "Times in the last week that Kafka lost, or may have lost, frames of a shard.")
FRAME_RETENTION_FAULT = _site("frame_retention_fault", "1 while the sequencer may not control when frames are deleted.")
REBUILD_DUE = _site("rebuild_due", "1 if the settings have changed since the stored days were counted.")
INCIDENTS = _site("incidents_open", "Open incidents that have a finding to look at.", "severity")
CLOSED = _site("incidents_closed", "Incidents that analysts closed in the last 30 days.", "resolution")
PRECISION = _site("analyst_precision", "The confirmed share of those closed as confirmed or benign; NaN without any.")
MODELS = _site("models", "Models in the registry.", "state")
JOINED = _site("federation_joined", "1 if the site has joined a federation.", "task")
EPSILON = _site("federation_epsilon", "The privacy budget spent, where the terms add noise.", "task")

MEMBERS = _coordinator("members", "Sites and relays that are invited.")
PRESENT = _coordinator("sites_present", "Sites that answered a roll call in the last 15 minutes.")
LAST_ROUND = _coordinator("round", "The number of the last round that was agreed.")
LAST_ROUND_AT = _coordinator("round_timestamp_seconds", "When that round began.")
CONTRIBUTORS = _coordinator("round_contributors", "Sites that contributed to that round.")
ROUNDS_SINCE = _coordinator("rounds_unfinished", "Rounds begun since then, which failed or are under way.")

for task in TASKS:
    CONNECTED.labels(task)
