"""Reading each JSON format into events, against what Polars needs only to parse the same file. In CPU time."""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

import polars as pl

from feditd.config import Site
from feditd.simulator import Plan, simulate
from feditd.simulator.log_writers import as_ecs, as_microsoft_365
from feditd.stream.events import as_json_lines
from feditd.stream.parsing.files import Logs
from tests.stream.event_logs import event_xml, evtx
from tests.stream.export_samples import EXPORTS, LOGON_DATA, LOGON_TEXT, SECURITY
from tests.stream.samples import GUID, MICROSOFT_365, SAMPLES, STAMP, TIME
from tests.stream.test_containers import parquet, table, zipped

REPEATS = 3
_SPLUNK = {"host": "forwarder", "index": "o365", "source": "audit", "sourcetype": "o365:management:activity"}
_SEARCH = {"_bkt": f"o365~12~{GUID}", "_cd": "12:3456", "_indextime": str(TIME), "_raw": json.dumps(MICROSOFT_365)}
_SEARCH |= {"_serial": "0", "_si": ["idx-1", "o365"], "_time": STAMP, "linecount": "1", "splunk_server": "idx-1"}
_GRAPH = {"id": GUID, "createdDateTime": STAMP, "auditLogRecordType": "sharePointFileOperation", "userType": "regular"}
_GRAPH |= {"operation": "FileDownloaded", "organizationId": GUID, "userId": "ana@corp.com", "service": "SharePoint"}
ENVELOPES = {
    "Splunk search export": {"preview": False, "offset": 0, "result": _SEARCH | _SPLUNK},
    "Splunk collector": {"time": TIME, **_SPLUNK, "event": MICROSOFT_365},
    "Graph audit record": _GRAPH | {"auditData": MICROSOFT_365},
}


def least_cpu_seconds(work):
    def once():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(REPEATS))


def copies_of(text):
    return [text.replace("ana", f"ana{number}") for number in range(500)]


def json_files():
    """Yield the simulated company in three formats, then each test sample with varying accounts, then envelopes."""
    company = simulate(Plan(seed=7, people=60, days=30))
    events = company.events
    yield "feditd", (as_json_lines(events).str.join("\n").item() + "\n").encode(), company.site
    yield "ecs", as_ecs(events), company.site
    yield "microsoft-365", as_microsoft_365(events), company.site
    records = {name: record for name, (record, _) in (SAMPLES | EXPORTS).items() if isinstance(record, dict)}
    for name, record in (records | ENVELOPES).items():
        yield name, "".join(copies_of(json.dumps(record, separators=(",", ":")) + "\n")).encode(), company.site


def containers(count):
    """Yield files that are no JSON, each with `count` records. Polars has nothing to compare them with."""
    audit = copies_of(json.dumps(MICROSOFT_365)) * (count // 500)
    windows = copies_of(event_xml("ana", **LOGON_DATA)) * (count // 500)
    yield "zip", zipped({"audit.json": "\n".join(audit)})
    yield "UTF-16", "\n".join(audit).encode("utf-16")
    yield "Parquet", parquet(map(json.loads, audit))
    yield "Splunk CSV", table([["_time", "_raw"], *([STAMP, text] for text in audit)])
    yield "evtx", evtx(*[windows[:20]] * (count // 20))
    yield "Windows XML", f"<Events>{''.join(windows)}</Events>".encode()
    rows = [["Audit Success", "3/13/2026 9:30:00 AM", SECURITY, 4624, "Logon", text] for text in copies_of(LOGON_TEXT)]
    header = ["Keywords", "Date and Time", "Source", "Event ID", "Task Category"]
    yield "Windows CSV", table([header, *rows * (count // 500)])


def seconds_to_read(path, site, records):
    def read():
        assert sum(batch.events.height for batch in Logs([path], site).batches()) == records

    return least_cpu_seconds(read)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=64, help="the size of each JSON file")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    given = parser.parse_args()
    ratios, others = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        for name, lines, site in (case for case in json_files() if re.search(given.only, case[0])):
            copies = max((given.megabytes << 20) // len(lines), 1)
            path.write_bytes(lines * copies)
            records = lines.count(b"\n") * copies
            # Without the whole file to infer from, Polars would leave out the fields that its first lines lack.
            schema = pl.read_ndjson(lines, infer_schema_length=None).schema
            polars = least_cpu_seconds(lambda schema=schema: pl.read_ndjson(path, schema=schema))
            ours = seconds_to_read(path, site, records)
            ratios[name] = round(ours / polars, 2)
            each = f"{ours / records * 1e6:5.2f} against {polars / records * 1e6:5.2f} µs a record"
            print(f"{name:32} {len(lines) * copies // records:5} bytes  {each}  {ratios[name]:5.2f} times")
        records = 500 * given.megabytes
        for name, content in (case for case in containers(records) if re.search(given.only, case[0])):
            path.write_bytes(content)
            others[name] = round(seconds_to_read(path, Site(), records) / records * 1e6, 1)
            print(f"{name:32} {len(content) // records:5} bytes  {others[name]:5.1f} µs a record")
    worst = max(ratios.values(), default=None)
    print(json.dumps({"ratios": ratios, "worst": worst, "microseconds": others, "threads": pl.thread_pool_size()}))


if __name__ == "__main__":
    main()
