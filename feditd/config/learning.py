"""The site file's keys for learning from labels."""

from typing import Literal

from pydantic import Field

from feditd.config.section import Section


class LearningSettings(Section):
    train: bool = True  # whether history, new labels and new global models start a training by themselves
    new_labels: int = Field(default=10, ge=1)
    pause_hours: float = Field(default=24, ge=0, le=24 * 365)
    shadow_days: int = Field(default=3, ge=0, le=90)
    promote: Literal["automatic", "manual"] = "automatic"


class LearningKeys(Section):
    learning: LearningSettings = LearningSettings()
