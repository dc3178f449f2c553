"""The checks of `gensec doctor`. Each reports what is installed, and a remedy if it is missing or mismatched."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

INSTALL_PREFIXES = (sys.base_prefix, "/usr/local", "/usr")
USB_SYSFS_DIRECTORY = Path("/sys/bus/usb/devices")
USB_NODE_DIRECTORY = Path("/dev/bus/usb")
UDEV_RULE_DIRECTORIES = (Path("/etc/udev/rules.d"), Path("/lib/udev/rules.d"))

_MIN_GNU_RADIO_VERSION = (3, 10, 5)
_PROBE_TIMEOUT_S = 120
"""Time limit of each Python subprocess."""
_USB_ID_PATTERNS = {"HackRF One": "1d50:6089", "rad1o": "1d50:cc15", "USRP": "2500:|3923:781[34]"}
"""For each radio, a regular expression that matches the start of its USB ID, written as VENDOR:PRODUCT."""

_INSTALL_GUIDE = "docs/guides/install.md"
_INSTALL_GNU_RADIO = "sudo apt install gnuradio"
_JOIN_PLUGDEV_GROUP = "sudo usermod -aG plugdev $USER; log in again"

# A probe is a Python script that prints what it found, or exits with an error.
_GNU_RADIO_PROBE = """
from gnuradio import gr
import numpy
print(gr.version(), "with NumPy", numpy.__version__)
"""
_CODEC_PROBE = """
import torch
from gensec_models.pointcodec.weights import load_weights
print("model", load_weights("default").sha256[:4], "on torch", torch.__version__)
"""
_CUDA_PROBE = """
from gensec_models.nn.device import choose_device
print(choose_device("auto")[1])
"""
_GTK_PROBE_TEMPLATE = """
import gi
gi.require_version("Gtk", "3.0")
print({companion_path!r})
"""
_UHD_PROBE = """
from gnuradio import uhd
print("UHD", uhd.get_version_string())
"""
_SOAPY_PROBE = """
from gnuradio import soapy
import SoapySDR
print("SoapySDR", SoapySDR.getLibVersion())
"""
_PRINT_MATCHES = """
if not matches:
    raise SystemExit("none found")
print("; ".join(matches))
"""
_HACKRF_DRIVER_PROBE = f"""
import SoapySDR
matches = [path for path in SoapySDR.listModules() if "hackrf" in path.lower()]
{_PRINT_MATCHES}"""
_USRP_DISCOVERY_PROBE = f"""
from gnuradio import uhd
matches = [device.to_string() for device in uhd.find(uhd.device_addr(""))]
{_PRINT_MATCHES}"""
_SOAPY_DISCOVERY_PROBE = f"""
import SoapySDR
matches = [str(dict(device)) for device in SoapySDR.Device.enumerate()]
{_PRINT_MATCHES}"""


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """The result of checking one component.

    Attributes:
        name: The component's name.
        details: Its version or location, or the error that the check found.
        remedy: The command or action that fixes the error. None if the check passed.
        is_required: Whether `gensec loopback` needs the component.
    """

    name: str
    details: str
    remedy: str | None = None
    is_required: bool = False


def _run_probe(script: str) -> tuple[bool, str]:
    """Run a Python script in a subprocess, because a mismatched library can crash the process that imports it.

    Returns:
        Whether the script succeeded, and the last line of its stdout if so, or else of its stderr.
    """
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, errors="replace", timeout=_PROBE_TIMEOUT_S
    )
    has_succeeded = process.returncode == 0
    output = process.stdout if has_succeeded else process.stderr
    lines = output.strip().splitlines()
    last_line = lines[-1] if lines else f"exit status {process.returncode}"
    return has_succeeded, last_line


def _check_with_probe(name: str, script: str, remedy: str, is_required: bool = False) -> CheckResult:
    """Run a probe, and include `remedy` in the result if the probe fails."""
    has_succeeded, details = _run_probe(script)
    return CheckResult(name=name, details=details, remedy=None if has_succeeded else remedy, is_required=is_required)


def check_gnu_radio() -> CheckResult:
    """Check that GNU Radio can be imported with the installed NumPy, and that its version is supported."""
    has_succeeded, details = _run_probe(_GNU_RADIO_PROBE)
    remedy = None
    if has_succeeded:
        version = tuple(int(number) for number in re.findall(r"\d+", details)[:3])
        if version < _MIN_GNU_RADIO_VERSION:
            remedy = f"install {'.'.join(map(str, _MIN_GNU_RADIO_VERSION))} or later ({_INSTALL_GUIDE})"
    elif "numpy" in details.lower():
        remedy = "pip uninstall numpy, so that Python uses the NumPy that GNU Radio was built with"
    else:
        remedy = _INSTALL_GNU_RADIO
    return CheckResult(name="GNU Radio", details=details, remedy=remedy, is_required=True)


def check_cuda() -> CheckResult:
    """Check that PyTorch can use the NVIDIA GPU. A machine without one passes."""
    has_succeeded, details = _run_probe(_CUDA_PROBE)
    if has_succeeded and (details.startswith("cuda") or "no NVIDIA GPU" in details):
        return CheckResult(name="CUDA", details=details)
    remedy = "install a torch build that matches the NVIDIA driver (pytorch.org)"
    return CheckResult(name="CUDA", details=details, remedy=remedy)


def check_companion() -> CheckResult:
    """Check that GNU Radio Companion and the GTK bindings that it needs are installed."""
    companion_path = shutil.which("gnuradio-companion")
    if not companion_path:
        return CheckResult(name="Companion", details="not on the PATH", remedy=_INSTALL_GNU_RADIO)
    script = _GTK_PROBE_TEMPLATE.format(companion_path=companion_path)
    return _check_with_probe("Companion", script, "sudo apt install gir1.2-gtk-3.0")


def check_uhd_images() -> CheckResult:
    """Check for the firmware and FPGA images that UHD loads into a USB USRP."""
    directories = []
    configured_directory = os.environ.get("UHD_IMAGES_DIR")
    if configured_directory:
        directories.append(Path(configured_directory))
    for prefix in INSTALL_PREFIXES:
        # Ubuntu adds a directory level for UHD's version.
        directories.extend(Path(prefix).glob("share/uhd/**/images"))
    for directory in directories:
        if any(directory.glob("usrp_*")):
            return CheckResult(name="UHD images", details=str(directory))
    remedy = "sudo apt install uhd-host; sudo uhd_images_downloader"
    return CheckResult(name="UHD images", details="missing; a USB USRP needs them", remedy=remedy)


def check_udev_rules() -> CheckResult:
    """Check for udev rules that give ordinary users access to a USRP or a HackRF."""
    rule_names = []
    for directory in UDEV_RULE_DIRECTORIES:
        rule_names += [path.name for path in directory.glob("*.rules") if re.search("uhd|hackrf", path.name)]
    if rule_names:
        return CheckResult(name="USB rules", details=", ".join(rule_names))
    remedy = f"sudo apt install uhd-host hackrf; {_JOIN_PLUGDEV_GROUP}"
    return CheckResult(name="USB rules", details="none for UHD or HackRF", remedy=remedy)


def check_installation() -> list[CheckResult]:
    """Check all software components. This opens no radio and does not use the network."""
    return [
        check_gnu_radio(),
        _check_with_probe("Codec", _CODEC_PROBE, f"install the project again ({_INSTALL_GUIDE})", is_required=True),
        check_cuda(),
        check_companion(),
        _check_with_probe("gr-uhd", _UHD_PROBE, _INSTALL_GNU_RADIO),
        check_uhd_images(),
        _check_with_probe("gr-soapy", _SOAPY_PROBE, f"{_INSTALL_GNU_RADIO} python3-soapysdr"),
        _check_with_probe("HackRF driver", _HACKRF_DRIVER_PROBE, "sudo apt install soapysdr-module-hackrf"),
        check_udev_rules(),
    ]


def _read_sysfs_attribute(device_directory: Path, attribute_name: str) -> str:
    """Return one attribute of a USB device."""
    return (device_directory / attribute_name).read_text().strip()


def _check_usb_access(radio_name: str, device_directory: Path) -> CheckResult:
    """Check that this user may read and write the device node of the USB device in `device_directory`."""
    bus_number = _read_sysfs_attribute(device_directory, "busnum")
    device_number = _read_sysfs_attribute(device_directory, "devnum")
    node_path = USB_NODE_DIRECTORY / bus_number.zfill(3) / device_number.zfill(3)
    if os.access(node_path, os.R_OK | os.W_OK):
        return CheckResult(name=radio_name, details=f"{node_path} is accessible")
    return CheckResult(name=radio_name, details=f"no access to {node_path}", remedy=_JOIN_PLUGDEV_GROUP)


def check_usb_radios() -> list[CheckResult]:
    """Check the access permissions of each known radio that is connected by USB."""
    results = []
    for device_directory in sorted(path.parent for path in USB_SYSFS_DIRECTORY.glob("*/idVendor")):
        vendor_id = _read_sysfs_attribute(device_directory, "idVendor")
        product_id = _read_sysfs_attribute(device_directory, "idProduct")
        for radio_name, id_pattern in _USB_ID_PATTERNS.items():
            if re.match(id_pattern, f"{vendor_id}:{product_id}"):
                results.append(_check_usb_access(radio_name, device_directory))
    return results


def discover_radios() -> list[CheckResult]:
    """List the radios on USB, and those that UHD and SoapySDR find. These drivers broadcast on the local network."""
    remedy = "check cable and power, and that no other program is using the radio"
    return [
        *check_usb_radios(),
        _check_with_probe("USRPs", _USRP_DISCOVERY_PROBE, remedy),
        _check_with_probe("SoapySDR devices", _SOAPY_DISCOVERY_PROBE, remedy),
    ]
