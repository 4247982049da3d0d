"""Made-up TCP connections, written as each sensor would report them."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

START = 1_772_442_000  # 2026-03-02 09:00 UTC
TCP_HEADER = 32


@dataclass(frozen=True)
class Connection:
    source: str
    target: str
    label: str
    micros: int
    packets: tuple[int, int]
    payload: tuple[int, int]
    reset: bool
    start: int = START

    def ip_bytes(self, side):
        return self.payload[side] + self.packets[side] * (20 + TCP_HEADER)


def browsing(count, seed=0):
    draw = np.random.default_rng(seed).integers
    return [
        Connection(
            f"10.0.0.{draw(2, 99)}",
            "198.51.100.7",
            "BENIGN",
            int(draw(10**5, 10**7)),
            (int(draw(8, 40)), int(draw(8, 60))),
            (int(draw(300, 3000)), int(draw(5000, 60_000))),
            reset=False,
        )
        for _ in range(count)
    ]


def flood(count, seed=0, source="203.0.113.9", target="10.0.0.1", start=START):
    draw = np.random.default_rng(seed).integers
    return [
        Connection(source, target, "DoS", int(draw(20, 900)), (int(draw(1, 4)), 1), (int(draw(40)), 0), True, start)
        for _ in range(count)
    ]


CIC_HEADERS = {
    "2017": " Source IP, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration, Total Fwd Packets,"
    " Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets, Fwd Header Length,"
    " Bwd Header Length,FIN Flag Count, SYN Flag Count, RST Flag Count,Flow Bytes/s, Label",
    "corrected": "Src IP,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Total Fwd Packet,Total Bwd packets,"
    "Total Length of Fwd Packet,Total Length of Bwd Packet,Fwd Header Length,Bwd Header Length,FIN Flag Count,"
    "SYN Flag Count,RST Flag Count,Flow Bytes/s,Label",
    "2018": "Src IP,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,"
    "TotLen Bwd Pkts,Fwd Header Len,Bwd Header Len,FIN Flag Cnt,SYN Flag Cnt,RST Flag Cnt,Flow Byts/s,Label",
}


def _cic_row(c):
    time = f"{datetime.fromtimestamp(c.start, UTC):%Y-%m-%d %H:%M:%S}"
    sizes = *c.packets, *c.payload, *(count * TCP_HEADER for count in c.packets)
    rate = round(sum(c.payload) / c.micros * 1e6, 4)
    return [c.source, c.target, 80, 6, time, c.micros, *sizes, 2 * (not c.reset), 2, int(c.reset), rate, c.label]


def cic(connections, spelling="corrected"):
    return "".join(
        f"{line}\n" for line in [CIC_HEADERS[spelling], *(",".join(map(str, _cic_row(c))) for c in connections)]
    )


def cic_json(connections):
    names = CIC_HEADERS["2018"].split(",")
    return _lines(dict(zip(names, _cic_row(c), strict=True)) for c in connections)


def _zeek(c):
    ends = {"ts": c.start + 0.25, "id.orig_h": c.source, "id.resp_h": c.target, "id.resp_p": 80, "proto": "tcp"}
    return ends | {
        "duration": c.micros / 1e6,
        "conn_state": "RSTR" if c.reset else "SF",
        "history": "ShDr" if c.reset else "ShADadFf",
        "orig_pkts": c.packets[0],
        "orig_ip_bytes": c.ip_bytes(0),
        "resp_pkts": c.packets[1],
        "resp_ip_bytes": c.ip_bytes(1),
    }


def zeek_json(connections):
    return _lines(map(_zeek, connections))


def zeek(connections):
    rows = [_zeek(c) for c in connections]
    head = ["#separator \\x09", "#unset_field\t-", "#path\tconn", "\t".join(["#fields", *rows[0]])]
    return "\n".join([*head, *("\t".join(map(str, row.values())) for row in rows), "#close\t2026-03-02-10-00-00", ""])


def _eve(c):
    start, end = (
        f"{datetime.fromtimestamp(c.start + micros / 1e6, UTC):%Y-%m-%dT%H:%M:%S.%f%z}" for micros in (0, c.micros)
    )
    flow = {"start": start, "end": end}
    for side, way in enumerate(("toserver", "toclient")):
        flow |= {f"pkts_{way}": c.packets[side], f"bytes_{way}": c.ip_bytes(side) + 14 * c.packets[side]}
    ends = {"src_ip": c.source, "dest_ip": c.target, "dest_port": 80, "proto": "TCP"}
    return {
        "timestamp": end,
        "event_type": "flow",
        **ends,
        "flow": flow,
        "tcp": {"tcp_flags": "1e" if c.reset else "1b"},
    }


def suricata(connections):
    return _lines(map(_eve, connections))


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


SENSORS = [cic, cic_json, zeek, zeek_json, suricata]
