"""Choosing between the CPU and a GPU. PyTorch is only imported where it may find a GPU."""

import ctypes
import logging
from functools import cache
from typing import Literal

from feditd.config.runtime import ModelSettings
from feditd.errors import InputError

log = logging.getLogger(__name__)


def choose_device(settings: ModelSettings) -> Literal["cpu", "cuda"]:
    """Raises `InputError` if the settings ask for a GPU, and none works."""
    if settings.device == "auto":
        return "cuda" if _has_gpu() else "cpu"
    if settings.device == "cuda" and (fault := _gpu_fault()):
        raise InputError(f'the device is "cuda", but PyTorch can use no GPU: {fault}')
    return settings.device


@cache
def _has_gpu() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if fault := _gpu_fault():
        log.warning("this machine has NVIDIA's driver, but the CPU is used: %s", fault)
    return not fault


def _gpu_fault() -> str | None:
    """Run a kernel, since PyTorch also calls a GPU available that is too old for it, or whose memory is full."""
    import torch

    try:
        torch.ones(1, device="cuda").item()
    except (AssertionError, RuntimeError) as error:  # the first is from a build without CUDA
        return str(error).partition("\n")[0]
    return None
