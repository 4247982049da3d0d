"""The site's sensitivity, as a threshold on scores."""

from feditd.config.runtime import USUAL_FALSE_FINDINGS


def threshold_at(model_threshold: float, false_findings_per_1000: float) -> float:
    """Among benign days, the share above a score falls in step with that score's odds."""
    odds = model_threshold / (1 - model_threshold) * USUAL_FALSE_FINDINGS / false_findings_per_1000
    return model_threshold if false_findings_per_1000 == USUAL_FALSE_FINDINGS else odds / (1 + odds)
