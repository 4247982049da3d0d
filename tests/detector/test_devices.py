"""What a machine without a GPU can check of the code for one."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from feditd.config.runtime import ModelSettings
from feditd.detector.model import devices
from feditd.detector.model.model import Model
from feditd.detector.model.network import has_bfloat16
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import InputError

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(CDLL=lambda name: None))
    devices._has_gpu.cache_clear()
    yield
    devices._has_gpu.cache_clear()


@without_gpu
def test_a_scorer_that_is_told_to_use_a_gpu_never_takes_the_cpu():
    with pytest.raises(InputError, match=r"PyTorch can use no GPU: \w"):
        Scorer(Model.load(), ModelSettings(device="cuda"))


@without_gpu
def test_a_service_that_is_given_a_gpu_does_not_start_without_one(tmp_path):
    command = [sys.executable, "-m", "feditd", "serve", "--device=cuda", "--port=0", f"--data={tmp_path}/data"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 2
    assert "PyTorch can use no GPU" in done.stderr
    assert not (tmp_path / "data").exists()


@without_gpu
def test_a_driver_with_no_working_gpu_is_reported_once(driver, caplog):
    assert [devices.choose_device(ModelSettings()) for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("but the CPU is used") == 1


@pytest.mark.parametrize(("capability", "has_it"), [(7, False), (8, True)], ids=["T4", "A100"])
def test_bfloat16_by_emulation_is_not_used(monkeypatch, capability, has_it):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=capability))
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda _: True)

    assert has_bfloat16(torch.device("cuda")) == has_it
