"""Selection of the compute device: CPU or CUDA."""

from pathlib import Path

import torch

from gensec_models.base.errors import InputError

_PCI_DEVICES_DIRECTORY = Path("/sys/bus/pci/devices")
_NVIDIA_PCI_VENDOR_ID = "0x10de"
_DISPLAY_CONTROLLER_PCI_CLASS = "0x03"


def _is_nvidia_gpu_present() -> bool:
    """Return whether the host has an NVIDIA GPU, even one without a working driver."""
    return Path("/dev/nvidia0").exists() or any(
        (device / "vendor").read_text().strip() == _NVIDIA_PCI_VENDOR_ID
        and (device / "class").read_text().startswith(_DISPLAY_CONTROLLER_PCI_CLASS)
        for device in _PCI_DEVICES_DIRECTORY.glob("*")
    )


def _diagnose_cuda() -> str | None:
    """Return the reason why CUDA cannot be used, or None if it works."""
    if not torch.cuda.is_available():
        if not _is_nvidia_gpu_present():
            return "no NVIDIA GPU found"
        if torch.version.cuda is None:
            return f"an NVIDIA GPU is present, but torch {torch.__version__} is built without CUDA"
        return (
            f"an NVIDIA GPU is present, but CUDA {torch.version.cuda} cannot access it: "
            "check nvidia-smi, the driver version and CUDA_VISIBLE_DEVICES"
        )
    try:
        torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        return f"a test computation failed on the GPU: {str(error).splitlines()[0]}"
    return None


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Where it is emulated, float32 is faster."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def choose_device(request: str) -> tuple[torch.device, str]:
    """Resolve the value of `--device` to a torch device.

    Args:
        request: `cpu`, `cuda`, or `auto` for CUDA if it works and otherwise the CPU.

    Returns:
        The device, and a one-line explanation of the choice for reports.

    Raises:
        InputError: If `request` has another value, or is `cuda` and CUDA cannot be used.
    """
    if request not in ("auto", "cpu", "cuda"):
        raise InputError(f"device={request} is not supported; set --device to auto, cpu or cuda")
    if request == "cpu":
        return torch.device("cpu"), "cpu (as asked)"
    cuda_error = _diagnose_cuda()
    if cuda_error is None:
        return torch.device("cuda"), f"cuda ({torch.cuda.get_device_name()})"
    if request == "cuda":
        raise InputError(f"device=cuda cannot be used: {cuda_error}; use --device cpu to run without a GPU")
    return torch.device("cpu"), f"cpu ({cuda_error})"
