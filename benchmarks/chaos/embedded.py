"""The faults of the embedded service: kills, a full disk, a flood of bad lines, a rebuild and a corrupt model file."""

import random
import resource
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from benchmarks.chaos import sabotage
from benchmarks.chaos.cluster import post
from benchmarks.chaos.data_faults import post_bad_lines
from benchmarks.chaos.rebuilding import kill_in_rebuild
from benchmarks.chaos.story import Story, open_runtime
from feditd.detector.model.model import Model
from tests.harness import Service
from tests.servers import wait_for


def embedded_chaos(folder, seed, people, plan):
    """Return how the site differs from the events sent, and the seconds to recover from each fault of `plan`."""
    story, rng, recoveries = Story(seed, people, folder), random.Random(seed), []
    with Service(folder, "--site", story.site_file, module=sabotage.__name__) as service:
        service.wait_until_ready()
        for fault, records in zip(plan, story.parts(len(plan)), strict=True):
            request = {"content": b"\n".join(records), "headers": {"Idempotency-Key": secrets.token_hex()}}
            acknowledged = _kill(service, request, rng) if fault == "kill" else EMBEDDED_FAULTS[fault](service, request)
            began = time.monotonic()
            service.wait_until_ready()
            if not acknowledged:
                service.api.post("/events", **request).raise_for_status()
            service.settle()
            recoveries.append((fault, time.monotonic() - began))
            print(f"embedded, {fault}: recovered in {recoveries[-1][1]:.0f} s", flush=True)
            service.wait_for_metric('feditd_role_up{role="sequencer"}', 1)
        service.kill()
        _start_on_a_corrupt_model(folder, story.site_file)
        service.start()
        service.wait_until_ready()
        with open_runtime(service, story.site_file) as runtime:
            return story.check(service, runtime), recoveries


def _kill(service, request, rng):
    """The kill comes before the answer, or while the events are being scored."""
    acknowledged = False
    killing = threading.Timer(rng.random() ** 2 * 0.5, service.kill)
    killing.start()
    with suppress(httpx.TransportError):
        acknowledged = service.api.post("/events", **request).is_success
    killing.join()
    service.start()
    return acknowledged


def _fill_the_disk(service, request):
    """A limit on the size of files fails every write, as a full disk does."""
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert service.api.post("/events", **request).status_code == 503
    wait_for(lambda: "sequencer" in service.readiness().get("faults", ()), 60, "/readyz to show the full disk")
    service.wait_for_metric('feditd_role_up{role="sequencer"}', 0)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return False


def _flood(service, request):
    post_bad_lines(service, [request["content"]])
    return True


def _rebuild(service, request):
    """Half the records go first, so that there is something to rebuild."""
    records, posts = request["content"].split(b"\n"), []
    half = len(records) // 2
    post(service, records[:half])
    with open_runtime(service, Path(service.arguments[1])) as runtime, ThreadPoolExecutor(1) as poster:
        kill_in_rebuild(service, runtime, lambda some: posts.append(poster.submit(post, service, some)), records[half:])
    for posted in posts:
        posted.result()
    return True


# Each returns whether the request was acknowledged.
EMBEDDED_FAULTS = {"full disk": _fill_the_disk, "flood": _flood, "rebuild": _rebuild}


def _start_on_a_corrupt_model(folder, site_file):
    Model.load().save(damaged := folder / "damaged")
    weights = damaged / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with Service(folder, "--site", site_file, "--model", damaged) as service:
        assert service.process.wait(180) == 2
        (said,) = service.log.read_text().splitlines()
    assert "weights.safetensors is damaged" in said, said
