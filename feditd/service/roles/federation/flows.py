"""A site's part in a federation of the flow model: what it teaches, and what becomes of each global model."""

from feditd.detector.model.model import Weights
from feditd.errors import InputError
from feditd.flows.model.examples import FlowExamples, gather
from feditd.flows.model.features import FEATURE_SETS
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.flows.parsing.files import FlowFiles
from feditd.flows.task import FlowTask
from feditd.service.roles.flows.models import FlowModels
from feditd.service.runtime import Runtime

_HELD_OUT_ONE_IN = 5


class FlowFederating:
    def __init__(self, runtime: Runtime) -> None:
        """Raises `InputError` unless `flows.labelled` has labelled flows with the features of `flows.features`."""
        site = runtime.site
        if not site.flows.labelled:
            raise InputError("a federation of flows needs labelled flows; set flows.labelled in the site file")
        features = FEATURE_SETS[site.flows.features]
        examples = gather(FlowFiles(site.flows.labelled, features, site.encoding), features)
        # By hash, so that a flow stays on its side when more files are added.
        held = (examples.flows.select(features).hash_rows() % _HELD_OUT_ONE_IN == 0).to_numpy()
        self._held_out: FlowExamples = examples.where(held)
        self._models = FlowModels(runtime)
        self.task = FlowTask(examples.where(~held))

    def agreed(self, weights: Weights, number: int) -> tuple[str, bool]:
        """Offer the global model of a round to the site. Return its version, and whether it now scores the flows."""
        card = FlowCard(features=self._held_out.features, trained_on=f"the federation's sites, up to round {number}")
        model = FlowModel(card, weights)
        return model.version, self._models.offer(model, self._held_out)
