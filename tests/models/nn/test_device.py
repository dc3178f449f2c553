"""The explanation of why an installed GPU is not used."""

import pytest
import torch

from gensec_models.base.errors import InputError
from gensec_models.nn import device


@pytest.fixture(autouse=True)
def unusable_gpu(tmp_path, monkeypatch):
    """Simulate an NVIDIA display controller on the PCI bus that torch cannot use."""
    device_directory = tmp_path / "pci" / "0000:01:00.0"
    device_directory.mkdir(parents=True)
    (device_directory / "vendor").write_text("0x10de\n")
    (device_directory / "class").write_text("0x030000\n")
    monkeypatch.setattr(device, "_PCI_DEVICES_DIRECTORY", device_directory.parent)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_auto_reports_torch_build_without_cuda(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    _, explanation = device.choose_device("auto")
    assert "built without CUDA" in explanation


def test_cuda_request_fails_with_driver_hint(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(InputError, match="driver"):
        device.choose_device("cuda")
