"""What the sites of a federation agree to. Each keeps its own copy, so the coordinator cannot weaken it."""

import hashlib
import json
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from feditd.errors import InputError
from feditd.federation.protocol.messages import Train, encode

MOST_SITES_IN_A_ROUND = 256
FULL_WEIGHT = 100
_MAX_NOISE_STD = 0.01  # noise grows with the clip, and much more than this on each weight makes the model useless

NAME = r"^[a-z0-9][a-z0-9._-]{0,62}$"

Name = Annotated[str, Field(pattern=NAME)]


class Terms(BaseModel):
    """Every field is in the charter's digest, so one that is added must be left out of it at its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    encryption: Literal["secagg", "ckks", "paillier", "none"] = "secagg"
    rule: Literal["mean", "trimmed-mean", "median", "multi-krum", "robust-rate"] = "mean"
    cohort: int = Field(default=3, ge=2, le=MOST_SITES_IN_A_ROUND)  # the fewest sites that a sum may come from
    cap: int = Field(default=1000, ge=1)  # examples beyond this many give a site no more weight
    clip: float = Field(default=8, gt=0)  # the largest length of an update
    hostile: float = Field(default=0.2, gt=0, lt=0.5)  # the share of sites that a robust rule allows for
    noise: float = Field(default=0, ge=0, le=100)  # differential privacy's noise multiplier
    dropout: float = Field(default=0, ge=0, lt=1)
    proximal: float = Field(default=0, ge=0)  # FedProx's mu
    steps: int = Field(default=20, ge=1, le=10_000)  # of training, at each site in each round

    @model_validator(mode="after")
    def _robust_or_encrypted(self) -> Self:
        if self.rule != "mean" and self.encryption != "none":
            raise ValueError(f"the rule {self.rule} has to see each update, so it excludes encryption")
        return self

    @property
    def mode(self) -> str:
        return self.encryption if self.encryption != "none" else f"clear, {self.rule}"

    def weight(self, examples: int) -> int:
        """In hundredths of the cap. Under differential privacy it must not depend on the site's data."""
        return FULL_WEIGHT if self.noise else -(-FULL_WEIGHT * min(examples, self.cap) // self.cap)


def choose_terms(usual: Terms | None = None, **given: object) -> Terms:
    """Terms from a command's options, where `None` keeps the default. A robust rule alone turns encryption off."""
    chosen = {name: value for name, value in given.items() if value is not None}
    implied = {"encryption": "none"} if chosen.get("rule", "mean") != "mean" else {}
    try:
        terms = Terms.model_validate(dict(usual or Terms()) | implied | chosen)
    except ValidationError as error:
        raise InputError(first_fault(error)) from None
    if terms.noise and "clip" not in chosen:
        return terms.model_copy(update={"clip": min(terms.clip, _MAX_NOISE_STD / (2 * terms.noise))})
    return terms


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][-1:]), first["msg"].removeprefix("Value error, ")])


class Charter(BaseModel):
    """What defines a federation: its id, its task, the model's structure and the terms."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str
    task: Name
    identity: dict[str, str]  # what every site's model must be built from
    size: int = Field(ge=1)  # how many numbers an update has
    terms: Terms

    @property
    def digest(self) -> bytes:
        """Every signature covers this, so nothing signed under other terms or for another federation counts."""
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).digest()

    def scope(self, train: Train) -> bytes:
        """What a round's signatures cover. In protocol 2 sites that were told different things cannot be added up."""
        return self.digest + encode(train) if train.depth else self.digest
