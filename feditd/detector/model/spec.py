"""What a model is made of. Importing this does not import torch."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

STARTER = Path(__file__).with_name("starter")
DEFAULT_BACKBONE = "google/bert_uncased_L-2_H-128_A-2"


class Spec(BaseModel):
    """Two models can be averaged, or one continued from the other, only if their specs are equal."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str = DEFAULT_BACKBONE  # a name on Hugging Face, or a folder
    encoding: str = "behaviours"
    tuning: str = "lora"
    rank: int = Field(default=8, ge=1, le=256)
