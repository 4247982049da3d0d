"""The metrics of the feeds and of learning."""

from prometheus_client import Counter, Gauge

FEED_ATTEMPTS = Counter(
    "feditd_feed_messages", "Messages by what became of an attempt: delivered, refused or failed.", ["feed", "outcome"]
)
FEED_WAITING = Gauge("feditd_feed_waiting", "Messages in the outbox that are still to be delivered.", ["feed"])
FEED_REFUSED = Gauge("feditd_feed_refused", "Messages that a receiver refused, kept for an operator.", ["feed"])
FEED_DELAY = Gauge("feditd_feed_delay_seconds", "The age of the oldest message that is waiting.", ["feed"])
MODEL = Gauge("feditd_model", "1 for the version that this process scores with.", ["version"])
MODEL_UNUSABLE = Gauge("feditd_model_unusable", "1 while the active model cannot be loaded, and an earlier one scores.")
TRAINER_JOBS = Counter("feditd_trainer_jobs", "The trainer's jobs, by kind and outcome.", ["job", "outcome"])
DRIFT = Gauge("feditd_score_drift", "Population stability index of last week's scores against the four weeks before.")
DRIFTED = Gauge("feditd_scores_drifted", "1 while the scores or the flag rate have shifted markedly.")
