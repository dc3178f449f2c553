"""A shared clock that pauses while the host is busy, so that no test of a radio depends on the host's speed.

Virtual time passes at the rate of real time, but stops at a limit. `ClockDriver` keeps that limit `MAX_LEAD_S` after
the last moment at which every process of the test was idle. A process is idle when none of its threads is running or
waiting for a core, so it has then handled every sample, message and timer that was due. However slow the host is, no
stream and no queue behind it falls more than `MAX_LEAD_S` behind.

The radios pace their samples by this clock (shared_state.h). `install_virtual_time` makes the product's Python code
use it too, which covers feedback staleness, send intervals, linger times, sample loss detection and stall timeouts.

A thread that busy-waits stops the clock forever: code that runs under it must sleep between polls.
This module imports only the standard library, since it is loaded as each process starts.
"""

import math
import mmap
import os
import threading
import time
from pathlib import Path

DIRECTORY_VARIABLE = "GENSEC_VIRTUAL_RADIO"
"""The environment variable that names the directory of the shared files."""

MAX_LEAD_S = 0.08
"""Below the 0.1 s from which the product takes a stream's delay for a loss of samples."""

_DRIVER_PERIOD_S = 0.01
_PAUSED_POLL_PERIOD_S = 0.02
"""How often a sleeper looks at a paused clock. Each look makes its process busy for a moment."""

_BUSY_STATES = (b"R", b"D", b"T")
"""Thread states in /proc: running or runnable, waiting for a disk, and stopped by a signal."""

# The indices of the doubles in the shared file. ClockState in shared_state.h mirrors the first three.
_OFFSET_S = 0  # Real time minus virtual time: the sum of all pauses.
_LIMIT_S = 1  # The virtual time at which the clock pauses.
_START_S = 2  # The virtual time at which the clock was created.
_UNIX_OFFSET_S = 3  # Unix time minus monotonic time.
_FILE_BYTES = 4 * 8

_get_real_time_s = time.monotonic
_wait_real_time = threading.Event.wait


class VirtualClock:
    """One process's view of the clock file in `directory`."""

    def __init__(self, directory):
        with Path(directory, "clock").open("r+b") as file:
            self._fields = memoryview(mmap.mmap(file.fileno(), _FILE_BYTES)).cast("d")

    @classmethod
    def create(cls, directory, lead_s):
        """Create the clock file. The clock starts at `time.monotonic()`, and pauses `lead_s` later."""
        Path(directory, "clock").write_bytes(bytes(_FILE_BYTES))
        clock = cls(directory)
        start_s = _get_real_time_s()
        clock._fields[_START_S] = start_s
        clock._fields[_LIMIT_S] = start_s + lead_s
        clock._fields[_UNIX_OFFSET_S] = time.time() - start_s
        return clock

    def get_time_s(self):
        """Return the virtual counterpart of `time.monotonic()`."""
        limit_s = self._fields[_LIMIT_S]
        offset_s = self._fields[_OFFSET_S]
        return min(_get_real_time_s() - offset_s, limit_s)

    def get_unix_time_s(self):
        """Return the virtual counterpart of `time.time()`."""
        return self.get_time_s() + self._fields[_UNIX_OFFSET_S]

    def advance_limit(self, limit_s):
        """Let the clock run up to `limit_s`. A paused clock resumes where it stopped."""
        old_limit_s = self._fields[_LIMIT_S]
        if limit_s <= old_limit_s:
            return
        # Readers take the limit first and the offset second, so none combines the new limit with the old offset.
        self._fields[_OFFSET_S] = max(self._fields[_OFFSET_S], _get_real_time_s() - old_limit_s)
        self._fields[_LIMIT_S] = limit_s

    def sleep(self, duration_s):
        """Block for `duration_s` of virtual time."""
        self.wait_for_event(threading.Event(), duration_s)

    def wait_for_event(self, event, timeout_s):
        """Act as `event.wait(timeout_s)`, with the timeout in virtual time."""
        if timeout_s is None:
            return _wait_real_time(event)
        deadline_s = self.get_time_s() + timeout_s
        while not _wait_real_time(event, timeout_s):
            remaining_s = deadline_s - self.get_time_s()
            if remaining_s <= 0:
                return False
            timeout_s = max(remaining_s, _PAUSED_POLL_PERIOD_S)
        return True


def install_virtual_time():
    """Make `time.monotonic`, `time.time`, `time.sleep`, `Event.wait` and thus `Timer` follow the virtual clock.

    Call it before importing code that binds these functions.
    """
    clock = VirtualClock(os.environ[DIRECTORY_VARIABLE])

    def wait_for_event(event, timeout=None):
        return clock.wait_for_event(event, timeout)

    time.monotonic = clock.get_time_s
    time.time = clock.get_unix_time_s
    time.sleep = clock.sleep
    threading.Event.wait = wait_for_event


def _is_thread_busy(process_id, thread_id):
    try:
        with open(f"/proc/{process_id}/task/{thread_id}/stat", "rb", buffering=0) as file:  # noqa: PTH123
            status = file.read(128)
    except (FileNotFoundError, ProcessLookupError):
        return False
    # The state follows the thread's name, which is in parentheses.
    return status.rpartition(b") ")[2].startswith(_BUSY_STATES)


def is_process_idle(process_id):
    """Return whether all threads of a process are asleep. A process that has exited is idle."""
    try:
        thread_ids = os.listdir(f"/proc/{process_id}/task")  # noqa: PTH208
    except (FileNotFoundError, ProcessLookupError):
        return True
    # The scan is not atomic: work may pass from a thread ahead of it to one behind it. A second scan finds that work.
    return not any(_is_thread_busy(process_id, thread_id) for thread_id in thread_ids * 2)


class ClockDriver:
    """Owns the virtual clock, and advances its limit from a background thread.

    Args:
        directory: Where to create the clock file.
        is_real_time: If true, the clock never pauses.
    """

    def __init__(self, directory, is_real_time=False):
        self.clock = VirtualClock.create(directory, math.inf if is_real_time else MAX_LEAD_S)
        self._last_idle_times_s = {}
        self._lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        if not is_real_time:
            self._thread.start()

    def add_process(self, start_process):
        """Return the result of `start_process()`, and make the clock wait for its `pid` from the very start."""
        with self._lock:
            process = start_process()
            self._last_idle_times_s[process.pid] = self.clock.get_time_s()
        return process

    def stop(self):
        """End the background thread. The clock then pauses for good."""
        self._stop_requested.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self):
        while not self._stop_requested.wait(_DRIVER_PERIOD_S):
            with self._lock:
                self._update_limit()

    def _update_limit(self):
        now_s = self.clock.get_time_s()
        for process_id, idle_time_s in self._last_idle_times_s.items():
            # A scan takes about a millisecond, so a process that was idle a moment ago is left alone.
            if now_s - idle_time_s > MAX_LEAD_S / 2 and is_process_idle(process_id):
                self._last_idle_times_s[process_id] = now_s
        self.clock.advance_limit(min(self._last_idle_times_s.values(), default=now_s) + MAX_LEAD_S)
