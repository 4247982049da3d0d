"""What an analyst does after an alert: timelines, pivots, comparisons, referrals, exports, trials and reports."""
