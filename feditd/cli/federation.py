"""feditd federation"""

import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feditd.cli import options
from feditd.dates import DAY_S
from feditd.errors import InputError

if TYPE_CHECKING:
    from feditd.federation.protocol.terms import Terms
    from feditd.service.runtime import Runtime

federation = typer.Typer(no_args_is_help=True, help="Learn together with other sites, without sharing logs.")

Folder = Annotated[Path, typer.Option(help="The coordinator's folder.")]
Listen = Annotated[str | None, typer.Option(help="The host:port to listen on, if not the one that sites connect to.")]
Name = Annotated[str, typer.Argument(help="The member's name, such as bank-a.", show_default=False)]
Task = Annotated[str, typer.Option(help="What the federation learns: days, or flows.")]
DEFAULT_FOLDER = Path("feditd-federation")


@federation.command()
def init(
    address: Annotated[str, typer.Argument(help="The host:port that sites will connect to.", show_default=False)],
    folder: Folder = DEFAULT_FOLDER,
    task: Task = "days",
    encryption: Annotated[
        str | None, typer.Option(help="secagg (secure aggregation, the default), ckks, paillier or none.")
    ] = None,
    rule: Annotated[
        str | None, typer.Option(help="trimmed-mean, median, multi-krum or robust-rate: robust, and not encrypted.")
    ] = None,
    hostile: Annotated[float | None, typer.Option(help="The share of sites that a robust rule allows for.")] = None,
    cohort: Annotated[int | None, typer.Option(help="The fewest sites that a sum may come from.")] = None,
    cap: Annotated[int | None, typer.Option(help="The most weight that a site can have, in labels or flows.")] = None,
    clip: Annotated[float | None, typer.Option(help="The largest length of an update.")] = None,
    noise: Annotated[float | None, typer.Option(help="Differential privacy's noise multiplier.")] = None,
    dropout: Annotated[float | None, typer.Option(help="The share of each update that is left out.")] = None,
    proximal: Annotated[float | None, typer.Option(help="FedProx's mu, for unlike sites.")] = None,
    steps: Annotated[int | None, typer.Option(help="Gradient steps at each site in each round.")] = None,
    site_file: options.SiteFile = None,
) -> None:
    """At the coordinator: make a federation, and fix its terms."""
    from feditd.config import load_site
    from feditd.federation.coordinator.store import CoordinatorStore
    from feditd.federation.crypto.certificates import split_address
    from feditd.federation.protocol.terms import choose_terms
    from feditd.federation.site.outline import create_charter
    from feditd.service.roles.federation.tasks import choose_task

    split_address(address)
    kind = choose_task(task)
    privacy = {"encryption": encryption, "cohort": cohort, "clip": clip, "noise": noise, "dropout": dropout}
    terms = choose_terms(kind.terms, **privacy, rule=rule, hostile=hostile, cap=cap, proximal=proximal, steps=steps)
    CoordinatorStore.create(folder, address, create_charter(task, kind.outline(load_site(site_file)), terms))
    typer.echo(f"Made a federation ({terms.mode}) in {folder}. Invite each site with `feditd federation invite`.")
    _warn_of_a_cohort_of_two(terms)


@federation.command()
def key(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """At a site or relay: print its public key, for the coordinator and the other sites."""
    from feditd.federation.site.membership import own_key

    with _open_site(data, database, create=True) as runtime:
        typer.echo(own_key(runtime.keys).public)


@federation.command()
def invite(
    name: Name,
    key: Annotated[str, typer.Argument(help="What `feditd federation key` printed there.", show_default=False)],
    folder: Folder = DEFAULT_FOLDER,
    via: Annotated[str | None, typer.Option(help="The relay that this site connects to.")] = None,
    relay: Annotated[str | None, typer.Option(help="Invite a relay, which its sites reach at this host:port.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where to write the invitation; else NAME.invitation.json.")] = None,
) -> None:
    """At the coordinator: admit a site or a relay, and write its invitation."""
    from feditd.federation.coordinator.store import CoordinatorStore
    from feditd.federation.protocol.links import Member

    invitation = CoordinatorStore(folder).invite(name, Member(key.strip(), via, relay))
    out = out or Path(f"{name}.invitation.json")
    out.write_text(invitation.model_dump_json(indent=2) + "\n")
    typer.echo(f"Invited {name}. Send it {out}, which holds no secret.")


@federation.command()
def revoke(name: Name, folder: Folder = DEFAULT_FOLDER) -> None:
    """At the coordinator: remove a member. The others get a new group key before the next round."""
    from feditd.federation.coordinator.store import CoordinatorStore

    CoordinatorStore(folder).revoke(name)
    typer.echo(f"Revoked {name}. Each site should take it out of federation.peers.")


@federation.command()
def coordinator(
    folder: Folder = DEFAULT_FOLDER,
    every: Annotated[float, typer.Option(min=1, help="Seconds from one round to the next.")] = 6 * 3600,
    deadline: Annotated[float, typer.Option(min=1, max=DAY_S, help="Seconds to wait at each step of a round.")] = 600,
    sample: Annotated[int, typer.Option(min=2, max=256, help="The most sites that train in a round.")] = 256,
    quorum: Annotated[float, typer.Option(min=0, max=1, help="The share of those that must contribute.")] = 0.5,
    listen: Listen = None,
    metrics: Annotated[str | None, typer.Option(help="A host:port on which to serve /metrics.")] = None,
) -> None:
    """Run the coordinator."""
    from feditd.federation.coordinator.serve import coordinate
    from feditd.federation.coordinator.state import Schedule
    from feditd.federation.coordinator.store import CoordinatorStore

    store = CoordinatorStore(folder)
    if sample < (cohort := store.federation.charter.terms.cohort):
        raise InputError(f"--sample is {sample}, and the terms ask for {cohort} sites in each sum")
    if metrics:
        from feditd.service.monitoring.collectors import serve_coordinator_metrics

        serve_coordinator_metrics(store, metrics)
    _log_and_exit_on_sigterm()
    coordinate(store, Schedule(sample, quorum, deadline), every, listen or store.federation.address)


@federation.command()
def join(
    invitation: Annotated[Path, typer.Argument(help="The file that the coordinator sent.", show_default=False)],
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
    unencrypted: Annotated[
        bool, typer.Option("--unencrypted", help="Accept terms under which the coordinator sees this site's updates.")
    ] = False,
) -> None:
    """At a site or relay: accept an invitation. A running service connects within seconds."""
    from feditd.federation.protocol.invitations import Invitation, read_document
    from feditd.service.roles.federation.role import membership_of

    invited = read_document(Invitation, invitation)
    terms = invited.charter.terms
    if terms.encryption == "none" and not unencrypted and not invited.relay:
        raise InputError("under these terms the coordinator sees each update; pass --unencrypted to accept", invitation)
    with _open_site(data, database) as runtime:
        membership_of(runtime, invited.charter.task).join(invited)
    typer.echo(f"Joined as {invited.name} at {invited.address}, on these terms:")
    typer.echo("  " + ", ".join(f"{name} {value}" for name, value in terms))
    _warn_of_a_cohort_of_two(terms)
    if invited.relay:
        typer.echo("Start it with `feditd federation relay`.")
    else:
        typer.echo("Check each other site's key with its owner, and list it under [federation.peers] in the site file.")


@federation.command()
def leave(task: Task = "days", data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """At a site or relay: stop taking part, and forget the group key."""
    from feditd.service.roles.federation.role import membership_of

    with _open_site(data, database) as runtime:
        membership_of(runtime, task).leave()
    typer.echo("Left the federation. The site keeps its models and its record of rounds.")


@federation.command()
def relay(
    task: Task = "days",
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
    listen: Listen = None,
) -> None:
    """Run a relay, which adds up a group of sites and joins as one."""
    from feditd.federation.coordinator import serve
    from feditd.service.roles.federation.role import membership_of

    with _open_site(data, database) as runtime:
        membership = membership_of(runtime, task)
        invitation = membership.invitation()
    if not invitation or not invitation.relay:
        raise InputError("this is no relay: join with an invitation that was made with --relay", data)
    _log_and_exit_on_sigterm()
    serve.relay(invitation, invitation.relay, membership.key, listen or invitation.relay.address)


@federation.command()
def status(
    folder: Annotated[Path | None, typer.Option(help="A coordinator's folder, to see it in place of a site.")] = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the members and rounds at a coordinator, or what left a site."""
    from feditd.cli import federation_status
    from feditd.federation.coordinator.store import CoordinatorStore
    from feditd.federation.site.rounds import read_overviews

    if folder or (DEFAULT_FOLDER.exists() and data == options.DEFAULT_DATA and not database and not data.exists()):
        federation_status.of_coordinator(CoordinatorStore(folder or DEFAULT_FOLDER), as_json)
        return
    with _open_site(data, database) as runtime, runtime.database.read() as connection:
        if not (overviews := read_overviews(connection)):
            raise InputError("this site is in no federation; see `feditd federation join`")
    federation_status.of_site(overviews, as_json)


def _warn_of_a_cohort_of_two(terms: "Terms") -> None:
    if terms.cohort == 2 and terms.encryption != "none":
        typer.echo("With a cohort of 2, each site in a sum of two can work out the other's update.")


def _open_site(data: Path, database: str | None, *, create: bool = False) -> "closing[Runtime]":
    from feditd.config import Site
    from feditd.service.runtime import Runtime, Stores, open_existing

    # Only ever an embedded site: creating a cluster's data from here would fix its number of shards.
    return closing(Runtime(Site(), Stores(data))) if create and not database else open_existing(None, data, database)


def _log_and_exit_on_sigterm() -> None:
    """Exit at once on SIGTERM: the state is saved at each step, so a round need not finish first."""
    from feditd.service.monitoring.logging import configure_logging

    configure_logging()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
