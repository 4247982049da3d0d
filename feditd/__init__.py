"""Real-time insider-threat detection with federated, personalised LoRA transformers."""

import os

# Read when Hugging Face's libraries and ONNX Runtime are first imported, so they have to be set before any of ours.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# On a GPU, PyTorch would send some shapes of product to Triton, which fails on a machine without a C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
