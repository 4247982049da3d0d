"""Real-time insider-threat detection with federated, personalised LoRA transformers."""

import os

# Read when the Hugging Face libraries are first imported, so it has to be set before any of ours.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
