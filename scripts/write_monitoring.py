"""Write the Grafana dashboards, and the manual's table of metrics. Run it after changing either."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import BigValueTextMode

from feditd.service.monitoring.metrics import LISTED

ROOT = Path(__file__).parents[1]
SOURCE = models.DataSourceRef(type_val="prometheus", uid="$source")
WINDOW = "[$__rate_interval]"


@dataclass(frozen=True)
class Panel:
    """In `query`, `@name` is that metric of the chosen site."""

    title: str
    query: str
    unit: str = "short"
    now: bool = False  # the present value, in place of a graph
    bad_from: float | None = None
    names: bool = False  # show the labels, not the values

    def build(self) -> stat.Panel | timeseries.Panel:
        label = re.search(r"by \((?!le\))(.*?)\)", self.query)
        legend = " ".join(f"{{{{{name}}}}}" for name in label[1].split(", ")) if label else self.title
        expression = re.sub(r"@(\w+)(?:\{(.*?)\})?", _selector, self.query)
        target = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id("A")
        if self.now:
            steps = [models.Threshold(color="text" if self.bad_from is None else "green")]
            steps += [models.Threshold(value=self.bad_from, color="red")] if self.bad_from is not None else []
            colours = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
            text = BigValueTextMode.NAME if self.names else BigValueTextMode.AUTO
            panel = stat.Panel().span(6).height(4).thresholds(colours).text_mode(text).with_target(target.instant())
        else:
            panel = timeseries.Panel().span(12).height(8).min(0).with_target(target)
        return panel.title(self.title).unit(self.unit).datasource(SOURCE)


def _selector(found: re.Match[str]) -> str:
    job = "$coordinator" if found[1].startswith("coordinator_") else "$job"
    return f'feditd_{found[1]}{{job="{job}"{f", {found[2]}" if found[2] else ""}}}'


def quantile(share: float, histogram: str) -> str:
    return f"histogram_quantile({share}, sum by (le) (rate(@{histogram}_bucket{WINDOW})))"


def or_zero(query: str) -> str:
    """For series that a healthy site may lack. A site that is down still shows no data."""
    return f"{query} or on () 0 * max(@info)"


DASHBOARDS = {
    "overview": (
        "SOC overview",
        Panel("Roles failing", "sum(1 - max by (role) (@role_up))", now=True, bad_from=1),
        Panel("Silent sources", "sum(max by (source) (@source_silent))", now=True, bad_from=1),
        Panel("Oldest undelivered finding", or_zero("max(@feed_delay_seconds)"), "s", now=True, bad_from=600),
        Panel("Analyst precision, 30 days", "max(@analyst_precision)", "percentunit", now=True),
        Panel("Open incidents", "max by (severity) (@incidents_open)"),
        Panel("Findings an hour", "sum(increase(@findings_total[1h]))"),
        Panel("Events a second", f"sum(rate(@events_counted_total{WINDOW}))"),
        Panel("Age of each source's last date", "time() - max by (source) (@source_last_day_timestamp_seconds)", "s"),
        Panel("Events with a wrong clock", "max by (source, direction) (@wrong_clock_events)"),
        Panel("Set aside: events and days", "max by (stage) (@set_aside)"),
        Panel("Incidents closed, 30 days", "max by (resolution) (@incidents_closed)"),
        Panel("Hostile flows an hour", "sum(increase(@hostile_flows_total[1h]))"),
    ),
    "pipeline": (
        "Pipeline",
        Panel("Version", "max by (version) (@info)", now=True, names=True),
        Panel("Scoring on", "max by (device) (@device)", now=True, names=True),
        Panel("Parts that cannot be measured", "sum(1 - max by (part) (@measured))", now=True, bad_from=1),
        Panel("Messages refused", or_zero("sum(max by (feed) (@feed_refused))"), now=True, bad_from=1),
        Panel("Lag: records, frames and people", "max by (stage) (@lag)"),
        Panel("Event to finding, 95th percentile", quantile(0.95, "event_to_finding_seconds"), "s"),
        Panel("Lines a second", f"sum by (outcome) (rate(@lines_total{WINDOW}))"),
        Panel("Flow lines a second", f"sum by (outcome) (rate(@flow_lines_total{WINDOW}))"),
        Panel("Repeats dropped a second", f"sum(rate(@events_dropped_total{WINDOW}))"),
        Panel("Days scored a second", f"sum(rate(@days_scored_total{WINDOW}))"),
        Panel("Events in an intake batch, median", quantile(0.5, "intake_batch_events")),
        Panel("Days in a scoring round, median", quantile(0.5, "scoring_batch_days")),
        Panel("Scoring round, 95th percentile", quantile(0.95, "scoring_seconds"), "s"),
        Panel("Feed backlog", or_zero("max by (feed) (@feed_waiting)")),
        Panel("Feed messages a second", or_zero(f"sum by (feed, outcome) (rate(@feed_messages_total{WINDOW}))")),
        Panel("Processes at work", "sum by (role) (@role_up)"),
        Panel("Failures an hour", "sum by (role) (increase(@role_failures_total[1h]))"),
    ),
    "learning": (
        "Model and federation",
        Panel("Model", "max by (version) (@model)", now=True, names=True),
        Panel("Active model unusable", "max(@model_unusable)", now=True, bad_from=1),
        Panel("Scores drifted", "max(@scores_drifted)", now=True, bad_from=1),
        Panel("Federations joined", "sum(max by (task) (@federation_joined))", now=True),
        Panel("Drift (population stability index)", "max(@score_drift)"),
        Panel("Analyst precision, 30 days", "max(@analyst_precision)", "percentunit"),
        Panel("Models in the registry", "max by (state) (@models)"),
        Panel("Trainer's jobs a day", "sum by (kind, outcome) (increase(@trainer_jobs_total[1d]))"),
        Panel("Connected to the coordinator", "max by (task) (@federation_connected)"),
        Panel("Rounds a day", "sum by (task, outcome) (increase(@federation_rounds_total[1d]))"),
        Panel("Sent a day", "sum by (task) (increase(@federation_sent_bytes_total[1d]))", "bytes"),
        Panel("Privacy budget spent", "max by (task) (@federation_epsilon)"),
    ),
    "coordinator": (
        "Coordinator",
        Panel("Members", "max(@coordinator_members)", now=True),
        Panel("Last agreed round", "max(@coordinator_round)", now=True),
        Panel("Began", "1000 * max(@coordinator_round_timestamp_seconds)", "dateTimeFromNow", now=True),
        Panel("Unfinished since", "max(@coordinator_rounds_unfinished)", now=True, bad_from=2),
        Panel("Sites present", "max(@coordinator_sites_present)"),
        Panel("Contributors to the last round", "max(@coordinator_round_contributors)"),
    ),
}


def build_dashboard(name: str, title: str, *panels: Panel) -> str:
    variable, metric = ("coordinator", "coordinator_members") if name == "coordinator" else ("job", "info")
    jobs = dashboard.QueryVariable(variable).datasource(SOURCE).query(f"label_values(feditd_{metric}, job)")
    board = (
        dashboard.Dashboard(f"feditd: {title}")
        .uid(f"feditd-{name}")
        .tags(["feditd"])
        .refresh("30s")
        .time("now-24h", "now")
        .with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
        .with_variable(jobs.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED))
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.build().id(number))
    return json.dumps(json.loads(JSONEncoder().encode(board.build())), indent=1, sort_keys=True) + "\n"


def metrics_table() -> str:
    table = "| metric | labels | kind | roles | meaning |\n|---|---|---|---|---|\n"
    for metric in LISTED:
        table += (
            f"| `{metric.name}` | {', '.join(metric.labels)} | {metric.kind} | {metric.roles} | {metric.meaning} |\n"
        )
    return table


def files() -> dict[Path, str]:
    manual = ROOT / "docs" / "operations.md"
    boards = {ROOT / f"helm/feditd/dashboards/{name}.json": build_dashboard(name, *b) for name, b in DASHBOARDS.items()}
    return boards | {manual: re.sub(r"\| metric \|.*\n(\|.*\n)*", lambda _: metrics_table(), manual.read_text())}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
