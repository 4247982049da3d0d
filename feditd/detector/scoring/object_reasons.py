"""What is unusual about the objects that a behaviour touched, in plain words."""

import math
from typing import Any

from rich.filesize import decimal

from feditd.stream.baselines.features import LEARNING_DAYS
from feditd.stream.baselines.object_features import OWN_DAYS

# The most telling first.
_KINDS = {
    "idle_365": "that nobody had touched for a year",
    "idle_120": "that nobody had touched for four months",
    "idle_30": "that nobody had touched for a month",
    "outside_team": "in places that their team does not use",
    "never": f"that colleagues had used and they had not in {OWN_DAYS // 7} weeks or more",
    "new": f"that they had not touched in {OWN_DAYS // 7} weeks",
}
_FEWEST = 3
_CLEAR_EXCESS, _CLEAR_RISE = 0.9, 0.5  # in levels
_MANY_BYTES, _TIMES_USUAL_BYTES = 10**7, 10


def object_remarks(seen: dict[str, Any], plural: str) -> list[str]:
    """Describe a row of `Deviations.behaviours`. There is nothing to say of ordinary objects."""
    remarks, known = [], seen["object_days"] >= LEARNING_DAYS / 2

    def excess(name: str) -> float:
        usual = seen[f"{name}_usual"] if known else seen.get(f"site_{name}", 0 if name == "outside_team" else math.inf)
        return float(math.log1p(seen[name]) - usual)

    def is_slow(name: str) -> bool:
        return bool(
            known and seen[f"{name}_recent"] - seen[f"{name}_usual"] >= _CLEAR_RISE and excess(name) > _CLEAR_RISE
        )

    unusual = [name for name in _KINDS if (seen[name] >= _FEWEST and excess(name) >= _CLEAR_EXCESS) or is_slow(name)]
    if unusual:
        # A narrower kind is told instead of a wider one if it makes up a fair part of it.
        most = max(seen[name] for name in unusual)
        name = next(name for name in unusual if 3 * seen[name] >= most)
        were = "was one" if seen[name] == 1 else "were ones"
        remark = f"{seen[name]:,.0f} of the {seen['objects']:,.0f} {plural} {were} {_KINDS[name]}"
        remarks.append(remark + (", as on their last days" if is_slow(name) else ""))
        if seen["foreign"] >= _FEWEST and 2 * seen["foreign"] >= seen["others"] and known:
            remarks.append(f"{seen['foreign']:,.0f} were last used by people with whom they share little")
    if seen["bytes"] >= max(_MANY_BYTES, _TIMES_USUAL_BYTES * math.expm1(seen["bytes_usual"])):
        remarks.append(f"{decimal(int(seen['bytes']))} in all")
    return remarks
