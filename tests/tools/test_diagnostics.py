"""The checks of `gensec doctor`, against mock system directories."""

from pathlib import Path

import pytest

from gensec_tools import diagnostics


def add_usb_device(port, usb_id, device_number):
    """Describe a device on bus 1 in the mock sysfs directory. `usb_id` is VENDOR:PRODUCT."""
    vendor_id, product_id = usb_id.split(":")
    attributes = {"idVendor": vendor_id, "idProduct": product_id, "busnum": 1, "devnum": device_number}
    device_directory = Path("sys", port)
    device_directory.mkdir(parents=True)
    for name, value in attributes.items():
        (device_directory / name).write_text(f"{value}\n")


@pytest.fixture
def usb_results(monkeypatch):
    """The results for a HackRF without a device node, a USRP with one, and a device that is not a radio."""
    add_usb_device("1-1", "1d50:6089", device_number=7)
    add_usb_device("1-2", "2500:0020", device_number=8)
    add_usb_device("1-3", "046d:c077", device_number=9)
    Path("dev/001").mkdir(parents=True)
    Path("dev/001/008").touch()
    monkeypatch.setattr(diagnostics, "USB_SYSFS_DIRECTORY", Path("sys"))
    monkeypatch.setattr(diagnostics, "USB_NODE_DIRECTORY", Path("dev"))
    return diagnostics.check_usb_radios()


def test_usb_check_lists_only_radios(usb_results):
    assert [result.name for result in usb_results] == ["HackRF One", "USRP"]


def test_only_the_inaccessible_usb_radio_gets_a_remedy(usb_results):
    hackrf_result, usrp_result = usb_results
    assert "plugdev" in hackrf_result.remedy
    assert usrp_result.remedy is None


def test_numpy_mismatch_gets_its_specific_remedy(monkeypatch):
    Path("gnuradio.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    monkeypatch.setenv("PYTHONPATH", ".")
    result = diagnostics.check_gnu_radio()
    assert result.is_required
    assert "pip uninstall numpy" in result.remedy


@pytest.mark.parametrize("image_directory", ["share/uhd/images", "share/uhd/4.6.0/images"], ids=["debian", "ubuntu"])
def test_uhd_images_are_found_in_the_distribution_directory(monkeypatch, image_directory):
    monkeypatch.setattr(diagnostics, "INSTALL_PREFIXES", ["."])
    monkeypatch.delenv("UHD_IMAGES_DIR", raising=False)
    assert diagnostics.check_uhd_images().remedy
    Path(image_directory).mkdir(parents=True)
    Path(image_directory, "usrp_b210_fpga.bin").touch()
    assert not diagnostics.check_uhd_images().remedy
