import pytest

from feditd.flows.model.examples import gather
from feditd.flows.model.features import SHARED
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.flows.model.train import fit
from feditd.flows.parsing.files import FlowFiles
from tests.flows.traffic import browsing, cic, flood


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "labelled.csv"
    path.write_text(cic(browsing(150) + flood(150)))
    return path


@pytest.fixture(scope="session")
def flow_model(labelled):
    """The folder of a model that can score the flows of every sensor."""
    weights = fit(gather(FlowFiles([labelled]), SHARED), rounds=3)
    FlowModel(FlowCard(features=SHARED, trained_on="made-up flows"), weights).save(labelled.parent / "model")
    return labelled.parent / "model"
