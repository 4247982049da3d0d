"""Keeps the inference worker on the registry's active model."""

import logging

from feditd.detector.scoring.scorer import Scorer
from feditd.errors import FeditdError, UnavailableError
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime

log = logging.getLogger(__name__)


class ActiveScorer:
    """A scorer is replaced whole, between rounds, and only by one that has been built without fault."""

    def __init__(self, runtime: Runtime, scorer: Scorer) -> None:
        self.scorer = scorer
        self.version: str | None = None  # active when last looked at; the scorer's own unless that one is unusable
        self._runtime = runtime

    def refresh(self) -> None:
        registry = self._runtime.registry
        active = registry.active_version()
        if active is None or active == self.version:
            return
        earlier = {entry.version: entry.rival for entry in registry.entries()}
        version: str | None = active
        while version in earlier and version != self.scorer.model.version:
            try:
                self.scorer = Scorer(registry.load(version), self._runtime.site.model)
            except (UnavailableError, MemoryError):
                raise
            except Exception as error:
                log.error("model %s cannot be used: %s", version, error, exc_info=not isinstance(error, FeditdError))
                version = earlier.pop(version)
        self.version = active
        log.info("scoring with model %s", self.scorer.model.version)
        metrics.DEVICE.labels(self.scorer.device).set(1)
        metrics.MODEL.clear()
        metrics.MODEL.labels(self.scorer.model.version).set(1)
        metrics.MODEL_UNUSABLE.set(self.scorer.model.version != active)
