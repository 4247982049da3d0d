"""feditd demo"""

import logging
import os
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feditd.cli import options
from feditd.dates import DAY_S

if TYPE_CHECKING:
    import httpx


def demo(
    seed: options.Seed = 7,
    people: Annotated[int, typer.Option(min=10, max=5000, help="The size of the company.")] = 80,
    seconds: Annotated[float, typer.Option(min=0.1, help="How long its last week takes to stream.")] = 30,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The console's port; else a free one.")] = 0,
    stay: Annotated[
        bool | None, typer.Option(help="Keep the console up until Ctrl-C; else only in a terminal.", show_default=False)
    ] = None,
) -> None:
    """Backfill a simulated company, open the console on it, and stream its last week with findings as they arise."""
    import httpx

    from feditd.cli.terminal import err, out
    from feditd.detector.model.model import Model
    from feditd.service.admin.demo import HISTORY_DAYS, LIVE_DAYS, prepare_console, simulate_demo
    from feditd.service.admin.replay import connect, paced
    from feditd.service.app import Server
    from feditd.service.monitoring.logging import configure_logging
    from feditd.service.runtime import Stores
    from feditd.stream.identity.pseudonyms import pseudonym

    configure_logging(logging.WARNING)
    err.print(f"Simulating a company of {people} people, and starting the service.")
    simulated = simulate_demo(seed, people, date.today())
    site = simulated.site
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM also deletes the temporary folder
    with (
        tempfile.TemporaryDirectory(prefix="feditd-demo-") as data,
        Server(site, Stores(Path(data)), Model.load(), "127.0.0.1", port) as server,
        httpx.Client(base_url=f"{server.url}/api/v1", timeout=60, trust_env=False) as api,
    ):
        token = server.runtime.token()
        api.headers["Authorization"] = f"Bearer {token}"
        person = server.runtime.identities.person
        truth = {
            (pseudonym(person(user)), str(day)): kind for user, day, kind in simulated.company.malicious.iter_rows()
        }
        shown: set[str] = set()
        serving = threading.Thread(target=server.run)
        serving.start()
        try:
            err.print(
                f"Backfilling {HISTORY_DAYS} days ({simulated.history.height:,} events) to learn everyone's habits."
            )
            with connect(server.url, token, site.kafka, backfill=True) as send:
                send(simulated.history)
            _wait_until_settled(api)
            link = f"{server.url}/sign-in/link?code={prepare_console(server.runtime, simulated)}"
            out.print(f"\nThe console, signed in: {link}\n", style="bold")
            if out.is_terminal and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
                # Without a display, this would start a text browser on top of the findings.
                threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
            err.print(f"Streaming the last {LIVE_DAYS} days.\n")
            with connect(server.url, token, site.kafka, backfill=False) as send:
                for events in paced([simulated.live], LIVE_DAYS * DAY_S / seconds):
                    send(events)
                    _show_new(api, shown, truth)
            _wait_until_settled(api)
            _show_new(api, shown, truth)
            out.print(f"\n{len(shown)} findings in {simulated.live.height:,} live events. Next: feditd scan YOUR_LOGS")
            if out.is_terminal if stay is None else stay:
                out.print(f"The console stays up until Ctrl-C: {link}")
                while serving.is_alive():
                    time.sleep(0.5)
            else:
                out.print("The console closes now. To keep it up without a terminal: feditd demo --stay")
        except KeyboardInterrupt:
            err.print("Stopping.")
        finally:
            server.stop()
            serving.join()


def _wait_until_settled(api: "httpx.Client") -> None:
    while not api.get("/status").json().get("settled"):
        time.sleep(0.3)


def _show_new(api: "httpx.Client", shown: set[str], truth: dict[tuple[str, str], str]) -> None:
    from feditd.cli.terminal import out

    for finding in reversed(api.get("/findings", params={"limit": 1000}).json()):
        if finding["id"] not in shown and not finding["backfill"]:
            shown.add(finding["id"])
            if finding["kind"] == "address":
                out.print(f"{finding['day']}  {finding['subject']}  (an address)", style="bold")
            else:
                staged = truth.get((finding["person"], finding["day"]), "nothing; this is a false flag")
                heading = f"{finding['day']}  {finding['person']}  {finding['score']:.4f}"
                out.print(f"{heading}  (staged: {staged.replace('_', ' ')})", style="bold")
            for rule in finding["rules"]:
                out.print(f"    Rule: {rule['title']}")
            for reason in finding["reasons"]:
                out.print(f"    {reason['text']}")
