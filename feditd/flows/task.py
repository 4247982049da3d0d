"""The flow model as a federation's task: at a site of a real federation, and among simulated sites."""

import hashlib
from collections.abc import Callable, Sequence

import polars as pl

from feditd.config import Site
from feditd.detector.model.model import Weights
from feditd.errors import InputError
from feditd.federation.protocol.terms import Charter, Terms
from feditd.federation.simulation.rounds import Simulation, agree
from feditd.federation.site.membership import Offered
from feditd.federation.site.rounds import Adoption
from feditd.flows.gate import FlowModels
from feditd.flows.model.examples import FlowExamples, gather
from feditd.flows.model.features import FEATURE_SETS, SCALING_VERSION
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.flows.model.selection import importances, most_important
from feditd.flows.model.train import ROUNDS, Learner, steps_for
from feditd.flows.parsing.files import FlowFiles
from feditd.storage.database import Database

CLIP = 16
_HELD_OUT_ONE_IN = 5


class FlowTask:
    """One site's training. Sites whose features or scaling differ are refused by the federation."""

    momentum = 0.0

    def __init__(self, examples: FlowExamples, rounds: int = ROUNDS, seed: int = 0) -> None:
        names = hashlib.sha256(",".join(examples.features).encode()).hexdigest()[:12]
        self.identity = {"features": f"{len(examples.features)} ({names})", "scaling": str(SCALING_VERSION)}
        self._learner = Learner(examples, rounds)
        self._count = len(examples)
        self._seed = seed

    @staticmethod
    def blank(features: tuple[str, ...]) -> "FlowTask":
        """The task without any flows, which is all that a coordinator needs for its charter."""
        columns = pl.Schema({"kind": pl.String} | dict.fromkeys(features, pl.Float32))
        return FlowTask(FlowExamples(columns.to_frame(), features))

    def start(self) -> Weights:
        return self._learner.start(self._seed)

    def examples(self) -> int:
        return self._count

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights:
        return self._learner.train_round(weights, terms.steps, seed, terms.proximal)


class FlowParticipant:
    """Trains on most of a site's labelled flows, and keeps the rest for the gate."""

    def __init__(self, site: Site, database: Database, clock: Callable[[], float]) -> None:
        """Raises `InputError` unless `flows.labelled` has labelled flows with the features of `flows.features`."""
        if not site.flows.labelled:
            raise InputError("a federation of flows needs labelled flows; set flows.labelled in the site file")
        features = FEATURE_SETS[site.flows.features]
        examples = gather(FlowFiles(site.flows.labelled, features, site.encoding), features)
        # By hash, so that a flow stays on its side when more files are added.
        held = (examples.flows.select(features).hash_rows() % _HELD_OUT_ONE_IN == 0).to_numpy()
        self._held_out = examples.where(held)
        self._models = FlowModels(site.flows.model, database, clock)
        self.task = FlowTask(examples.where(~held))

    def follow(self, charter: Charter) -> None:
        """The flow model has no starter and no vocabulary, so it is the same in every release."""

    def offer(self, weights: Weights, number: int, vocabulary: int = 0) -> Offered:
        """Hand a round's global model to the gate."""
        card = FlowCard(features=self._held_out.features, trained_on=f"the federation's sites, up to round {number}")
        model = FlowModel(card, weights)
        passed, (recall, false_flags) = self._models.offer(model, self._held_out), self._held_out.evaluate(model)
        found = f"On {len(self._held_out):,} held-out flows it catches {recall:.1%}, at {false_flags:.2%} false flags"
        if passed:
            return Offered(model.version, "adopted", f"{found}, and passed the gate.")
        return Offered(model.version, "refused", f"{found}, and failed the gate.")

    def adoptions(self, models: list[str]) -> dict[str, Adoption]:
        """The gate decides when a model is offered, so nothing changes later."""
        return {}


def federate(
    sites: Sequence[FlowExamples],
    rounds: int = ROUNDS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    encrypted: bool = True,
) -> Weights:
    """Train among simulated sites, through the clients, coordinator and aggregation of a real federation."""
    sizes = [len(site) for site in sites]
    terms = Terms(
        encryption="secagg" if encrypted else "none",
        cohort=min(len(sites), 3),
        cap=max(sizes),
        clip=CLIP,
        steps=steps_for(sum(sizes) // len(sites)),
    )
    return Simulation("flows", [FlowTask(site, rounds, seed) for site in sites], terms, seed).run(rounds, progress)


def select_features(sites: Sequence[FlowExamples], count: int, seed: int = 0) -> tuple[str, ...]:
    """Each site grows its own trees. Only the mean of their importances is seen, from one encrypted round."""
    own = [{"importances": importances(site, seed)} for site in sites]
    mean = agree(own, [len(site) for site in sites], bound=1) if len(sites) > 1 else own[0]
    return most_important(sites[0].features, mean["importances"], count)
