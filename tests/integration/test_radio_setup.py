"""Finding and configuring radios from the command line, against the virtual radio."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support import CHAIR_PATH, REPOSITORY_ROOT, get_frame_field, load_report
from virtual_radio.harness import HACKRF_1, HACKRF_2, RX_GAIN_OPTIONS, RX_OPTIONS, TX_OPTIONS, USRP

OUTPUT = Path("out")
SOAPY_RADIO = "soapy:driver=virtual"
LINK_OPTIONS = (*TX_OPTIONS, *RX_GAIN_OPTIONS, "--no-emd")

# A B210 in a cable loop with 30 dB of attenuation. The SNR is -35 dB at a TX gain of 0.
B210_CABLE_PATH_DB = -13


def test_documented_first_run_delivers_every_frame(virtual_radio):
    virtual_radio.set_parameters(path_db=B210_CABLE_PATH_DB)
    pages = [(REPOSITORY_ROOT / name).read_text() for name in ("README.md", "docs/guides/radios.md")]
    (options,) = {re.search(r"gensec link --radio uhd ([^#\n]*\w)", page)[1] for page in pages}
    link = virtual_radio.start_cli("link", "--radio", USRP, *options.split(), "--no-emd", "--out", OUTPUT)
    output = link.wait_for_exit()
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 8
    assert min(get_frame_field(OUTPUT, "snr_db_measured")) > 5
    assert re.search("TX radio: .*port TX/RX.*\nRX radio: .*port RX2", output)
    assert "No frame arrived" not in output
    assert virtual_radio.parameters["tx_bandwidth_hz"] == 1.75e6


def test_link_that_receives_nothing_suggests_remedies(virtual_radio):
    link = virtual_radio.start_cli("link", CHAIR_PATH, "--radio", USRP, *LINK_OPTIONS, "--rx-antenna", "TX/RX")
    assert re.search(
        "No frame arrived. The receiver detected no signal.*\n.*port TX/RX.*--tx-gain from 36 dB", link.wait_for_exit()
    )


@pytest.mark.parametrize("radio", [USRP, HACKRF_1, SOAPY_RADIO])
def test_default_tx_gain_is_the_lowest(virtual_radio, radio):
    virtual_radio.set_parameters(tx_gain_db=40)
    virtual_radio.start_cli("tx", CHAIR_PATH, "--radio", radio, "--freq", "915e6").wait_for_exit()
    assert virtual_radio.parameters["tx_gain_db"] == 0
    assert virtual_radio.parameters["tx_amplifier_db"] == 0
    assert virtual_radio.parameters["tx_freq"] == 915e6


@pytest.mark.parametrize(
    ("radio", "master_clock_hz", "expected_rate_hz"),
    [(USRP, 125e6, 2.5e6), (USRP, 122.88e6, 2.56e6), (SOAPY_RADIO, 153.6e6, 2.56e6)],
)
def test_radio_without_the_modem_rate_is_resampled(virtual_radio, radio, master_clock_hz, expected_rate_hz):
    virtual_radio.set_parameters(master_clock_hz=master_clock_hz)
    options = ("--radio", radio, *LINK_OPTIONS, "--power", "average")
    virtual_radio.start_cli("link", CHAIR_PATH, "--repeat", 10, *options, "--out", OUTPUT).wait_for_exit()
    assert get_frame_field(OUTPUT, "status") == ["ok"] * 10
    assert np.mean(get_frame_field(OUTPUT, "snr_db_measured")) == pytest.approx(14, abs=1)
    settings = load_report(OUTPUT)["settings"]
    assert settings["tx_radio"]["sample_rate_hz"] == expected_rate_hz
    assert settings["overflows"] == 0


@pytest.mark.parametrize(
    "radio_options", [("--radio", USRP), ("--radio", HACKRF_1, "--rx-radio", HACKRF_2)], ids=["usrp", "hackrf"]
)
def test_default_power_exceeds_average_power_at_a_custom_bandwidth(virtual_radio, radio_options):
    def measure_snr_db(run_directory, *power_options):
        options = (*radio_options, *LINK_OPTIONS, "--bandwidth", 1.1e6, *power_options)
        virtual_radio.start_cli("link", CHAIR_PATH, "--repeat", 6, *options, "--out", run_directory).wait_for_exit()
        assert get_frame_field(run_directory, "status") == ["ok"] * 6
        assert load_report(run_directory)["settings"]["sample_rate_hz"] == pytest.approx(1.1e6 * 4 / 3)
        return np.mean(get_frame_field(run_directory, "snr_db_measured"))

    assert measure_snr_db(Path("default")) > measure_snr_db(Path("average"), "--power", "average") + 2


def test_usrp_clock_source_and_subdev_arguments_are_applied(virtual_radio):
    virtual_radio.set_parameters(ppm=20)
    print_subdev = "from gnuradio import uhd; uhd.usrp_sink.set_subdev_spec = lambda _, spec, __: print('subdev', spec)"
    radio = f"{USRP},clock_source=external,subdev=A:B"
    sender = virtual_radio.start_cli("tx", CHAIR_PATH, "--radio", radio, "--freq", "915e6", setup_code=print_subdev)
    assert "subdev A:B" in sender.wait_for_exit()
    assert virtual_radio.parameters["ppm"] == 0


# Each command, with its exit status and a part of its error message.
INVALID_COMMANDS = {
    f"tx --radio {USRP}": (2, "explicit frequency"),
    f"tx --radio {USRP} --freq 915": (2, "must be in Hz"),
    "link --radio hackrf --freq 915e6": (2, "half duplex"),
    "link --radio hackrf:serial=c1 --rx-radio hackrf:serial=abc1 --freq 915e6": (2, "half duplex"),
    "rx --radio hackrf --freq 915e6": (2, "hackrf:serial=abc1, hackrf:serial=abc2"),
    f"rx --radio {HACKRF_1} --freq 915e6 --rx-gain 103": (2, "0 to 102"),
    f"rx --radio {HACKRF_1} --freq 915e6 --sample-rate 20e6": (2, "sample rate 2e+07"),
    f"rx --radio {USRP} --freq 10e6": (2, "7e+07 to 6e+09"),
    f"rx --radio {USRP} --freq 915e6 --rx-antenna RX9": (2, "TX/RX"),
    "rx --radio soapy:driver=nosuch --freq 915e6": (1, "soapysdr-module-nosuch"),
    "rx --radio soapy:driver=lime --freq 915e6": (1, "soapysdr-module-lms7"),
    "rx --radio soapy:driver=plutosdr --freq 915e6": (1, "does not package"),
    f"rx --radio {USRP},clock_source=sundial --freq 915e6": (2, "clock_source=sundial"),
    f"rx --radio {USRP} --freq 5.8e9 --rx-gain 70": (2, "0 to 62"),
    "rx --radio uhd:type=b200 --freq 915e6": (1, "gensec doctor --radios"),
    f"rx --radio {USRP} --freq 915e6 --feedback 5999": (2, "choose another port"),
}
RUN_INVALID_COMMANDS = f"""
import json, socket
from gensec_tools.cli import run_command
occupied_port = socket.create_server(("127.0.0.1", 5999))
print(json.dumps([run_command(command.split()) for command in {list(INVALID_COMMANDS)}]))
"""


@pytest.fixture(scope="module")
def invalid_command_run(open_virtual_radio, tmp_path_factory):
    """The results of all `INVALID_COMMANDS`, which share one process to save its start-up time."""
    directory = tmp_path_factory.mktemp("invalid-commands")
    with open_virtual_radio(directory) as virtual_radio:
        lines = virtual_radio.start_python(RUN_INVALID_COMMANDS).wait_for_exit().splitlines()
    messages = [line for line in lines if line.startswith("gensec: ")]
    return SimpleNamespace(
        statuses=dict(zip(INVALID_COMMANDS, json.loads(lines[-1]), strict=True)),
        messages=dict(zip(INVALID_COMMANDS, messages, strict=True)),
        directory=directory,
        radio_parameters=virtual_radio.parameters,
    )


@pytest.mark.xdist_group("invalid_command_run")
class TestInvalidCommands:
    @pytest.mark.parametrize("command", INVALID_COMMANDS)
    def test_error_names_the_remedy(self, invalid_command_run, command):
        expected_status, expected_text = INVALID_COMMANDS[command]
        assert invalid_command_run.statuses[command] == expected_status
        assert expected_text in invalid_command_run.messages[command]

    def test_no_tx_stream_is_opened(self, invalid_command_run):
        assert invalid_command_run.radio_parameters["tx_stream_count"] == 0

    def test_no_run_directory_is_created(self, invalid_command_run):
        assert not (invalid_command_run.directory / "runs").exists()


def test_missing_hackrf_names_the_driver_package(virtual_radio):
    virtual_radio.set_parameters(hackrf_count=0)
    receiver = virtual_radio.start_cli("rx", "--radio", "hackrf", *RX_OPTIONS)
    assert "soapysdr-module-hackrf" in receiver.wait_for_exit(expected_status=1)


def test_doctor_does_not_search_for_radios_by_default(virtual_radio):
    output = virtual_radio.start_cli("doctor").wait_for_exit()
    assert "ok    GNU Radio" in output
    assert "fix: sudo apt install soapysdr-module-hackrf" in output
    assert "abc2" not in output


def test_doctor_lists_radios_on_request(virtual_radio):
    output = virtual_radio.start_cli("doctor", "--radios").wait_for_exit()
    assert "abc2" in output
    assert re.search("ok +USRPs: .*driver=virtual", output)
