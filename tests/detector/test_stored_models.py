import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from feditd.detector.model import model as day_models
from feditd.detector.model.model import Card, Model
from feditd.errors import InputError
from feditd.flows.model import model as flow_models
from feditd.flows.model.model import FlowCard, FlowModel
from feditd.learning.registry import Registry
from feditd.storage.database import Database
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"


class LongerCard(Card):
    licence: str = "none"


class LongerFlowCard(FlowCard, frozen=True):
    licence: str = "none"


@pytest.mark.parametrize(("kind", "folder"), [(Model, "model"), (FlowModel, "embedded/flow-model")])
def test_a_new_field_in_the_card_changes_no_stored_models_version(kind, folder, tmp_path, monkeypatch):
    before = kind.load(STORED / folder)
    version = before.version
    monkeypatch.setattr(day_models, "Card", LongerCard)
    monkeypatch.setattr(flow_models, "FlowCard", LongerFlowCard)
    kind.load(STORED / folder).save(tmp_path)
    after = kind.load(tmp_path)

    assert (after.version, after.card.licence) == (version, "none")
    assert replace(after, weights=before.weights).version != version


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/site.db")) as database:
        database.migrate()
        yield database


def test_the_registry_still_loads_its_models_when_the_card_has_a_new_field(database, monkeypatch):
    registry, model = Registry(database, lambda: 0), Model.load()
    registry.adopt(model)
    version = model.version
    monkeypatch.setattr(day_models, "Card", LongerCard)

    assert registry.load(version).card.licence == "none"
    assert not registry.adopt(Model.load())
    assert [(entry.version, entry.state) for entry in registry.entries()] == [(version, "active")]


def test_a_card_from_a_release_with_more_fields_is_not_called_damaged():
    model = Model.load()
    stored = Model(LongerCard(**dict(model.card)), model.weights).to_bytes()

    with pytest.raises(InputError, match="has 'licence', which this feditd does not know"):
        Model.from_bytes(*stored)


@pytest.mark.parametrize(
    ("vocabulary", "message"),
    [
        (VOCABULARY_VERSION + 1, f"is {VOCABULARY_VERSION + 1}, .* up to {VOCABULARY_VERSION}; upgrade feditd"),
        *((wrong, "no valid vocabulary_version") for wrong in (0, "1", None)),
    ],
)
def test_a_newer_or_invalid_vocabulary_is_refused(vocabulary, message):
    card, weights = Model.load().to_bytes()

    with pytest.raises(InputError, match=message):
        Model.from_bytes(json.dumps(json.loads(card) | {"vocabulary_version": vocabulary}).encode(), weights)
