"""An embedded site with casework, a followed file, flows, a trained model and a federation's round."""

from contextlib import chdir, closing
from datetime import UTC, datetime
from pathlib import Path

from feditd.config import Site, load_site
from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import GateResult
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.state import CoordinatorState, Schedule
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.protocol.links import Member
from feditd.federation.protocol.terms import choose_terms
from feditd.federation.simulation.rounds import LocalLink
from feditd.federation.site.membership import own_key
from feditd.federation.site.outline import create_charter
from feditd.flows.model.examples import gather
from feditd.flows.model.features import SHARED
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.flows.model.train import fit
from feditd.flows.parsing.files import FlowFiles
from feditd.learning.registry import Shadow
from feditd.learning.trainer import Trainer
from feditd.service.admin.backups import back_up
from feditd.service.roles.federation.role import FederationConnection, membership_of
from feditd.service.roles.federation.tasks import choose_task
from feditd.service.roles.follow import Follower
from scripts.write_fixtures import casework
from tests.deploy.stored import PASSPHRASE, EmbeddedSite
from tests.federation.sites import labelled_site
from tests.flows.traffic import browsing, cic, flood, zeek
from tests.harness import SteppedSite
from tests.logs import event, jsonl

_SITE = """\
# A followed file is known by its path, and this one is the same wherever the fixture is opened.
follow = ["/proc/self/cwd/followed.jsonl"]
feeds.soc = { kind = "webhook", url = "https://soc.example/findings", secret = { file = "secret" } }
flows.model = "flow-model"
learning.shadow_days = 0
"""


def write_embedded(folder: Path, scratch: Path) -> None:
    now, starter = datetime(2026, 3, 3, 12, tzinfo=UTC).timestamp(), Scorer(Model.load(), ModelSettings())
    _write_flow_model(folder, scratch)
    site_file = casework.write_site_files(folder, _SITE)
    with (
        chdir(folder),
        closing(EmbeddedSite(now, scratch / "site", starter, load_site(site_file))) as site,
        closing(labelled_site(scratch / "partner", starter, 3)) as partner,
    ):
        site.runtime.registry.adopt(starter.model)
        casework.hire(site)
        casework.send_history(site)
        _settle(site)
        casework.note_the_alias(site)

        peers = {name: own_key(one.runtime.keys).public for name, one in (("site", site), ("partner", partner))}
        peer_keys = "".join(f'federation.peers.{name} = "{key}"\n' for name, key in peers.items())
        site.restart(load_site(casework.write_site_files(folder, _SITE + peer_keys, alias=True)))
        _settle(site)
        casework.work_on_cases(site)
        _settle(site)
        _train(site)

        casework.post(site, zeek(browsing(5, 1) + flood(8, 1)).encode(), "flows")
        partner.restart(Site(federation=site.site.federation))
        _federate(folder / "coordinator", {"site": site, "partner": partner})

        (folder / "followed.jsonl").write_bytes(jsonl(event("gus", f"2026-03-03 09:0{at}") for at in range(3)))
        Follower(site.runtime, site.sink).step()
        site.settle()
        casework.write_answers(site, folder)
        back_up(site.stores, folder / "site.backup", PASSPHRASE)


def _settle(site: EmbeddedSite) -> None:
    site.wait(3600)
    site.settle()
    site.sweep()


def _write_flow_model(folder: Path, scratch: Path) -> None:
    (labelled := scratch / "labelled.csv").write_text(cic(browsing(150) + flood(150)))
    weights = fit(gather(FlowFiles([labelled]), SHARED), rounds=3)
    FlowModel(FlowCard(features=SHARED, trained_on="made-up flows"), weights).save(folder / "flow-model")


class _UngatedTrainer(Trainer):
    """A site that the gate could judge would be too large to keep. So every check is recorded as passed."""

    def _record(self, candidate: Scorer, current: Scorer, verdict: GateResult, shadow: Shadow) -> None:
        checks = [check.model_copy(update={"passed": True}) for check in verdict.checks]
        super()._record(candidate, current, GateResult(passed=True, checks=checks), shadow)


def _train(site: EmbeddedSite) -> None:
    site.sign_in("analyst").do("POST", "models/train")
    trainer = _UngatedTrainer(site.runtime.shards, site.runtime.registry, site.site)
    while trainer.step():
        pass
    if (newest := site.runtime.registry.entries()[0]).state != "active" or newest.layer != "personal":
        raise SystemExit(f"the trained model did not become the active one: {newest}")


def _federate(folder: Path, sites: dict[str, SteppedSite]) -> None:
    kind, link = choose_task("days"), LocalLink()
    charter = create_charter("days", kind.outline(sites["site"].site), choose_terms(kind.terms, cohort=2, steps=4))
    store = CoordinatorStore.create(folder, "coordinator.example:8471", charter)
    for name, site in sites.items():
        invitation = store.invite(name, Member(own_key(site.runtime.keys).public))
        membership_of(site.runtime, "days").join(invitation)
        link.nodes[name] = FederationConnection(site.runtime, "days").connect(invitation)
    coordinator = Coordinator(charter, Schedule(), link, store.members, CoordinatorState(), store.save)
    if not coordinator.hold_round(coordinator.poll_sites()).contributors:
        raise SystemExit("the federation's round had no contributors")
