"""A short, seeded share of `make chaos`."""

from benchmarks.chaos.embedded import embedded_chaos
from benchmarks.chaos.faults import cluster_chaos


def test_a_cluster_ends_as_if_no_role_had_been_killed_and_no_store_restarted(tmp_path, kafka, redis, postgres):
    servers = {"kafka": kafka, "redis": redis, "postgres": postgres}
    processes = [["api", "feed", "follow", "trainer", "housekeeping"], ["intake"], ["sequencer"], ["scorer"]]
    plan = ["poison", "kill scorer sequencer intake api", "restart redis", "restart postgres"]

    wrong, _ = cluster_chaos(tmp_path, servers, processes, seed=2, people=12, plan=plan)

    assert not any(wrong.values()), wrong


def test_the_embedded_service_ends_as_if_never_killed_and_its_disk_never_full(tmp_path):
    wrong, _ = embedded_chaos(tmp_path, seed=2, people=12, kills=1)

    assert not any(wrong.values()), wrong
