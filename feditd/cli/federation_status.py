"""What `feditd federation status` prints."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec
import typer
from rich.table import Table

from feditd.cli.terminal import out
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.site.rounds import Overview

_ROUNDS_SHOWN = 10


def of_coordinator(store: CoordinatorStore, as_json: bool) -> None:
    state, federation = store.state(), store.federation
    holders, epoch = (state.grant.holders, state.grant.epoch) if state.grant else ({}, 0)
    members = [
        {
            "name": name,
            "kind": "relay" if member.address else "site",
            "via": member.via,
            "holds_key": name in holders,
            "seen": _time(state.sites[name].seen) if name in state.sites else None,
            "remark": state.sites[name].remark if name in state.sites else "",
        }
        for name, member in store.members().items()
    ]
    if as_json:
        facts = {"address": federation.address, "terms": dict(federation.charter.terms), "key_epoch": epoch}
        typer.echo(msgspec.json.encode(facts | {"members": members, "rounds": state.rounds[::-1]}))
        return
    out.print(f"Coordinator at {federation.address} ({federation.charter.terms.mode}), group key {epoch}")
    _table(["member", "kind", "via", "holds key", "seen", "remark"], [member.values() for member in members])
    rounds = [
        (
            outcome.round,
            _time(outcome.time),
            len(outcome.contributors),
            outcome.failure or "agreed",
            "; ".join(f"{site}: {reason}" for site, reason in outcome.refusals.items()),
        )
        for outcome in state.rounds[::-1][:_ROUNDS_SHOWN]
    ]
    _table(["round", "began", "sites", "outcome", "refused"], rounds)


def of_site(overviews: Sequence[Overview], as_json: bool) -> None:
    if as_json:
        typer.echo(msgspec.json.encode({overview.task: overview.model_dump() for overview in overviews}))
        return
    for overview in overviews:
        _print_overview(overview)


def _print_overview(overview: Overview) -> None:
    contact = _time(overview.contact_at.timestamp()) if overview.contact_at else "never"
    out.print(f"{overview.task}: {overview.name} at {overview.address} ({overview.mode}); last contact: {contact}")
    for remark in filter(None, (overview.fault, overview.notice)):
        out.print(_printable(remark))
    for entry in overview.rounds[:_ROUNDS_SHOWN]:
        spent = f", epsilon {entry.epsilon:.2f}" if entry.epsilon else ""
        when = _time(entry.at.timestamp())
        out.print(f"\nRound {entry.round}, {when}: {entry.outcome}; {entry.bytes_sent:,} bytes sent{spent}")
        adoption = entry.model and f"Global model {entry.model}: {entry.adoption}. {entry.adoption_reason}"
        for line in filter(None, (entry.summary, adoption, entry.gain.summary if entry.gain else None)):
            out.print(f"  {_printable(line)}")


def _table(columns: Sequence[str], rows: Sequence[Iterable[object]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else _printable(str(cell)) for cell in row))
    if rows:
        out.print("", table)


def _printable(text: str) -> str:
    """Reasons are written by other organisations, so their control characters must not reach the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
