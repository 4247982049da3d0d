"""A site adds a share of the last round's change to its update."""

import numpy as np
import pytest

from tests.federation.toys import federation, membership, toy


def steps_taken(simulation, sites, rounds):
    return float(np.mean(simulation.run(rounds)["w"] / np.mean([site.step for site in sites], axis=0)))


@pytest.mark.parametrize("encryption", ["secagg", "none"])
def test_each_round_carries_on_a_share_of_the_one_before(encryption):
    sites = [toy(seed, momentum=0.5) for seed in range(3)]

    assert steps_taken(federation(sites, encryption=encryption), sites, 3) == pytest.approx(1 + 1.5 + 1.75, abs=0.02)


def test_a_site_that_missed_rounds_does_not_take_them_for_one():
    sites = [toy(0, momentum=0.5) for _ in range(4)]
    simulation = federation(sites, encryption="none")
    away = simulation.clients[3]
    simulation.run(1)
    del simulation.link.nodes[away.name]
    simulation.run(2)
    membership(simulation, away.name, sites[3], away.state)

    assert steps_taken(simulation, sites, 1) == pytest.approx(4.25 + 1 + 0.75 * 0.5 * 1.75, abs=0.02)
