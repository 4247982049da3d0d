import json

from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.stream.events import ACTIONS
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, VOCABULARY_VERSION, WITH_LEAD_UP
from tests.detector.older_models import CPU, EVENTS, observe
from tests.extended import run_extended


def test_older_models_score_as_before_when_behaviours_are_added_and_training_continues_from_them(tmp_path):
    since, number = VOCABULARY_VERSION + 1, len(BEHAVIOURS)
    declarations = [
        f'ActionType({len(ACTIONS)}, "fax", since={since})',
        f'Behaviour({number}, "faxing", "logon", "sent a fax", _did("fax"), since={since})',
        f'Behaviour({number + 1}, "document", "file", "handled a document", _file_of("docx"), since={since},'
        f' remembers="machine", lead_up=LeadUp({len(WITH_LEAD_UP)}, new_objects=True))',
    ]
    Network(Spec(encoding="events"), CPU).model("personal", 0.5, "a test").save(tmp_path / "model")
    program = "from tests.detector.older_models import with_new_behaviours; with_new_behaviours()"
    before, after = observe(tmp_path / "model", EVENTS), json.loads(run_extended(tmp_path, declarations, program))

    assert after.pop("charter") == before.pop("charter")
    for model, found in before.items():
        # On the last day no behaviour has any weight, so the reason that is given may be the new one.
        assert after[model].pop("reasons")[:-1] == found.pop("reasons")[:-1]
        assert after[model] == found
