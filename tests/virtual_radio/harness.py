"""Runs commands against the virtual radio, in an empty network namespace where no real radio can be found."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from support import run_process
from virtual_radio import inside
from virtual_radio.clock import DIRECTORY_VARIABLE, ClockDriver

USRP = "uhd:type=soapy,driver=virtual"
HACKRF_1 = "hackrf:serial=abc1"
HACKRF_2 = "hackrf:serial=abc2"

# With these gains, average power and path_db=0, the SNR is about 14 dB.
TX_OPTIONS = ("--freq", "915e6", "--tx-gain", 36)
RX_GAIN_OPTIONS = ("--rx-gain", 40)
RX_OPTIONS = ("--freq", "915e6", *RX_GAIN_OPTIONS)

FEEDBACK_FREQ = "868e6"
"""Radios that are tuned near it use a second band, with parameters of its own."""

NO_FAULT = -1

# The struct Band in shared_state.h mirrors these keys, in this order.
DEFAULT_PARAMETERS = {
    # The channel and the impairments.
    "path_db": 0,  # Gain between the two antenna ports.
    "ppm": 20,  # Error of the transmitter's carrier and sample clock, relative to the receiver's.
    "iq_gain_db": 0.1,  # The receiver's IQ imbalance.
    "iq_phase_deg": 0.5,
    "dc": 0.02,  # The receiver's offset on both I and Q, with full scale at 1.
    "saturation_db": 3,  # The power amplifier's saturation level, relative to full scale at the highest TX gain.
    "gain_slope": 1,  # Actual dB per nominal dB of TX gain.
    "seed": 0,
    # The devices.
    "hackrf_count": 2,
    "master_clock_hz": 0,  # Unless it is 0, sample rates are rounded to its divisors.
    # Faults. Each occurs once, when that many samples have passed since the stream was activated.
    "underflow_sample": NO_FAULT,
    "overflow_sample": NO_FAULT,
    "overflow_s": 0,  # The duration of the samples that the overflow loses.
    # The transmitter's state, which the driver writes for tests to read.
    "tx_freq": 0,
    "tx_gain_db": 0,
    "tx_amplifier_db": 0,
    "tx_bandwidth_hz": 0,
    "tx_stream_count": 0,
    "wrapped_sample_count": 0,  # Samples that overflowed a HackRF's 8 bits.
}

CONDITION_TIMEOUT_S = 60
EXIT_TIMEOUT_S = 100
_REAL_TIME_TIMEOUT_S = 500
"""Ends a wait whose virtual clock has stopped for good, before pytest's own timeout ends the whole session."""
_POLL_PERIOD_S = 0.05
_SOURCE_DIRECTORY = Path(__file__).parent


def build_soapy_module(output_directory):
    """Compile the virtual radio to a SoapySDR module in `output_directory`."""
    object_path = output_directory / "radio.o"
    flags = ["-std=c++17", "-O3", "-march=native", "-ffast-math", "-fPIC", f"-I{sys.base_prefix}/include"]
    run_process("c++", *flags, "-c", _SOURCE_DIRECTORY / "virtual_radio.cpp", "-o", object_path)
    # Linked without -ffast-math, which would change the floating-point mode of the process that loads it.
    libraries = [f"-L{sys.base_prefix}/lib", "-lSoapySDR"]
    run_process("c++", "-shared", object_path, *libraries, "-o", output_directory / "libvirtualRadio.so")


def wait_until(condition, timeout_s=CONDITION_TIMEOUT_S, get_diagnostics=str, get_time_s=time.monotonic):
    """Poll until `condition()` is true. After `timeout_s` on the clock `get_time_s`, fail with `get_diagnostics()`."""
    deadline_s = get_time_s() + timeout_s
    real_deadline_s = time.monotonic() + max(timeout_s, _REAL_TIME_TIMEOUT_S)
    while not condition():
        assert get_time_s() < deadline_s, f"timed out after {timeout_s} s\n{get_diagnostics()}"
        assert time.monotonic() < real_deadline_s, f"timed out in real time; is a thread spinning?\n{get_diagnostics()}"
        time.sleep(_POLL_PERIOD_S)


class LoggedProcessMixin:
    """Waits and assertions for a process whose stdout and stderr go to the file `log_path`.

    Timeouts are measured by `get_time_s`, which `VirtualRadio` replaces with its virtual clock.
    """

    get_time_s = staticmethod(time.monotonic)

    def read_output(self):
        return self.log_path.read_text()

    def read_all_outputs(self):
        """Return the logs of all processes that share this one's `VirtualRadio`."""
        log_paths = sorted({self.log_path, *self.log_path.parent.glob("process-*.log")})
        return "\n".join(f"{path.name}:\n{path.read_text()}" for path in log_paths)

    def has_exited(self):
        return self.poll() is not None

    def wait_until(self, condition):
        """Wait for `condition()`, and return `self`. Fail if the process exits first."""
        # The condition may turn false again, so it is evaluated a second time only after an exit.
        results = []

        def is_wait_over():
            had_exited = self.has_exited()
            results[:] = [condition()]
            return results[0] or had_exited

        wait_until(is_wait_over, CONDITION_TIMEOUT_S, self.read_all_outputs, self.get_time_s)
        assert results[0], self.read_output()
        return self

    def wait_until_listening(self):
        return self.wait_until(lambda: "Listening" in self.read_output())

    def wait_for_exit(self, expected_status=0):
        """Wait for the process to exit with `expected_status`, and return its output."""
        wait_until(self.has_exited, EXIT_TIMEOUT_S, self.read_all_outputs, self.get_time_s)
        assert self.poll() == expected_status, self.read_output()
        return self.read_output()

    def interrupt(self, expected_status=0):
        """Send SIGINT, as Ctrl-C does, and return the result of `wait_for_exit`."""
        self.send_signal(signal.SIGINT)
        return self.wait_for_exit(expected_status)


class LoggedSubprocess(LoggedProcessMixin, subprocess.Popen):
    """A command in a new process. `options` go to `subprocess.Popen`."""

    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with log_path.open("w") as log_file:
            super().__init__(list(map(str, command)), stdout=log_file, stderr=subprocess.STDOUT, **options)


class LoggedFork(LoggedProcessMixin):
    """Python code in the network namespace of another process, with the interface of `subprocess.Popen`.

    It starts quickly, because it forks from the server of `support.run_cli`, which has imported the slow libraries.
    It exits without the interpreter's clean-up: use a `LoggedSubprocess` to test that.
    """

    def __init__(self, code, log_path, namespace_process_id, environment):
        self.log_path = log_path
        log_path.touch()
        arguments = (code, str(log_path), namespace_process_id, environment)
        self._process = multiprocessing.get_context("forkserver").Process(target=inside.run_code, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, signal_number):
        if not self.has_exited():
            os.kill(self.pid, signal_number)

    def kill(self):
        self._process.kill()


def _create_band(path):
    """Create a band's shared file, and return a writable view of its parameters."""
    parameters = np.memmap(path, [(name, "f8") for name in DEFAULT_PARAMETERS], "w+", shape=())
    for name, value in DEFAULT_PARAMETERS.items():
        parameters[name] = value
    return parameters


class VirtualRadio:
    """Starts processes that share one simulated radio channel and one virtual clock.

    Args:
        module_directory: The output of `build_soapy_module`.
        working_directory: Receives the shared files and the logs.
        is_real_time: If true, the clock does not wait for the host. For measurements of latency and speed.

    Attributes:
        parameters: The main band's values, by the keys of `DEFAULT_PARAMETERS`. They may change while radios run.
        feedback_parameters: The same for the band around `FEEDBACK_FREQ`.
        environment: The environment variables of the processes that are started next.
    """

    def __init__(self, module_directory, working_directory, is_real_time=False):
        self._directory = working_directory
        self._processes = []
        self.parameters = _create_band(working_directory / "main.band")
        self.feedback_parameters = _create_band(working_directory / "feedback.band")
        # With an empty root, SoapySDR finds none of the system's drivers, so no test can key a real transmitter.
        empty_root = working_directory / "no-modules"
        empty_root.mkdir()
        python_paths = [str(_SOURCE_DIRECTORY / "startup"), os.environ["PYTHONPATH"]]
        self.environment = {
            **os.environ,
            "SOAPY_SDR_ROOT": str(empty_root),
            "SOAPY_SDR_PLUGIN_PATH": str(module_directory),
            "UHD_LOG_CONSOLE_LEVEL": "error",
            "PYTHONPATH": os.pathsep.join(python_paths),
            DIRECTORY_VARIABLE: str(working_directory),
        }
        self._clock_driver = ClockDriver(working_directory, is_real_time)
        self.clock = self._clock_driver.clock
        self.switch_network_namespace()

    def switch_network_namespace(self):
        """Simulate another host: later processes share the radio channel with earlier ones, but no network."""
        is_root = os.geteuid() == 0
        script = "ip link set lo up && echo Listening && exec sleep 3600"
        self._command_prefix = []
        owner = self.start_process("unshare", "-n" if is_root else "-rn", "sh", "-c", script)
        self._namespace_process_id = owner.wait_until_listening().pid
        self._command_prefix = ["nsenter", "-t", self._namespace_process_id, "-n"]
        if not is_root:
            self._command_prefix += ["-U", "--preserve-credentials"]

    def set_parameters(self, **values):
        """Change parameters of the main band."""
        for name, value in values.items():
            self.parameters[name] = value

    def start_process(self, *command):
        """Start a command as a `LoggedSubprocess`."""
        full_command = [*self._command_prefix, *command]
        return self._start(lambda log_path: LoggedSubprocess(full_command, log_path, env=self.environment))

    def start_python(self, code):
        """Start Python code as a `LoggedFork`."""
        return self._start(lambda log_path: LoggedFork(code, log_path, self._namespace_process_id, self.environment))

    def start_cli(self, *arguments, setup_code=""):
        """Start `gensec` with these arguments as a `LoggedFork`, which first executes `setup_code`."""
        argv = ["gensec", *map(str, arguments)]
        return self.start_python(
            f"{setup_code}\nimport sys\nsys.argv = {argv}\nfrom gensec_tools.cli import main\nmain()"
        )

    def close(self):
        """Kill all processes, and delete the large shared files. The logs remain."""
        for process in self._processes:
            process.kill()
            process.wait()
        self._clock_driver.stop()
        for path in self._directory.glob("*.band"):
            path.unlink()

    def _start(self, create_process):
        log_path = self._directory / f"process-{len(self._processes)}.log"
        process = self._clock_driver.add_process(lambda: create_process(log_path))
        process.get_time_s = self.clock.get_time_s
        self._processes.append(process)
        return process
