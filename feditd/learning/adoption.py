"""What has become of a global model at this site, and why. Does not import torch."""

from collections.abc import Sequence
from typing import Any

from feditd.config.learning import LearningSettings
from feditd.federation.site.rounds import Adoption
from feditd.learning.model_store import ModelRecord

# Of several candidates that were made from one global model, the first in this order tells its fate.
_STATES = ("active", "shadow", "waiting", "retired", "rolled back", "refused")


def newest_global(entries: Sequence[ModelRecord]) -> ModelRecord | None:
    return next((entry for entry in entries if entry.layer == "global"), None)


def is_unjudged(model: ModelRecord, entries: Sequence[ModelRecord]) -> bool:
    """Whether the gate has yet to run all of its checks on a candidate made from this global model."""
    return model.state == "stored" and not _candidates(model.version, entries)


def adoption_of(version: str, entries: Sequence[ModelRecord], rules: LearningSettings) -> Adoption:
    """`entries` are all of the registry's, the newest first."""
    if candidates := _candidates(version, entries):
        return _of_candidate(min(candidates, key=lambda entry: _STATES.index(entry.state)), rules)
    model = next((entry for entry in entries if entry.version == version), None)
    if model and model.state == "refused":
        return Adoption("refused", f"It cannot be used here: {model.note}.")
    if not model or model is not newest_global(entries):
        return Adoption("skipped", "A newer global model arrived before this one was judged.")
    again = "It is tried again as days come in." if rules.train else "Run `feditd model train` when there are more."
    if model.note:
        return Adoption("needs history", f"This site has too few days to judge it: {model.note}. {again}")
    if not rules.train:
        return Adoption("pending", "learning.train is off; run `feditd model train` to try it.")
    return Adoption("pending", "It waits for this site's trainer.")


def checks_not_run(verdict: dict[str, Any] | None) -> list[str]:
    checks = verdict["checks"] if verdict else []
    return [f"the check of {check['name']} {check['detail']}" for check in checks if check["passed"] is None]


def _candidates(version: str, entries: Sequence[ModelRecord]) -> list[ModelRecord]:
    made = (entry for entry in entries if entry.base == version and entry.state in _STATES)
    return [entry for entry in made if entry.state != "refused" or not checks_not_run(entry.verdict)]


def _of_candidate(made: ModelRecord, rules: LearningSettings) -> Adoption:
    name = f"Model {made.version}, made from it,"
    match made.state:
        case "active":
            return Adoption("adopted", f"{name} scores this site's days.")
        case "retired":
            return Adoption("adopted", f"{name} scored this site's days until a newer one took over.")
        case "rolled back":
            return Adoption("rolled back", f"{name} was rolled back.")
        case "waiting":
            return Adoption("pending", f"{name} waits for the gate.")
        case "shadow" if rules.promote == "manual":
            return Adoption("pending", f"{name} passed the gate, and waits for someone to promote it.")
        case "shadow":
            return Adoption("pending", f"{name} passed the gate, and spends {rules.shadow_days} dates in shadow.")
    failed = [
        f"{check['name']} went from {check['current']:.1%} to {check['candidate']:.1%}"
        for check in (made.verdict["checks"] if made.verdict else [])
        if check["passed"] is False
    ]
    if failed:
        return Adoption("refused", f"{name} failed the gate: {'; '.join(failed)}.")
    return Adoption("refused", f"{name} was not used: {made.note or 'it failed the gate'}.")
