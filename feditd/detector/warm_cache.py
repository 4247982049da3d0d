"""Run as a program, it fetches the default backbone and fills the cache, for an image whose files are read-only."""

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.simulated import gate_set, replay_set

if __name__ == "__main__":
    Scorer(Model.load(), ModelSettings(device="cpu"))
    replay_set()
    gate_set()
