"""The entry point of a `harness.LoggedFork`. It imports the product only once it is inside the network namespace."""

import ctypes
import os
import signal
from pathlib import Path

from virtual_radio.clock import install_virtual_time


def enter_namespace(owner_process_id, kind):
    """Move the calling thread into another process's namespace of `kind`, such as "net"."""
    descriptor = os.open(f"/proc/{owner_process_id}/ns/{kind}", os.O_RDONLY)
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), f"cannot enter the {kind} namespace of process {owner_process_id}")
    os.close(descriptor)


def run_code(code, log_path, namespace_process_id, environment):
    """Execute `code` in the network namespace of a process and on the virtual clock, with its output in `log_path`."""
    log_descriptor = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    os.dup2(log_descriptor, 1)
    os.dup2(log_descriptor, 2)
    # setns moves only the calling thread, so any other would keep the host's network.
    assert len(list(Path("/proc/self/task").iterdir())) == 1
    host_namespace = Path("/proc/self/ns/net").readlink()
    if os.geteuid() != 0:
        enter_namespace(namespace_process_id, "user")
    enter_namespace(namespace_process_id, "net")
    assert Path("/proc/self/ns/net").readlink() != host_namespace
    os.environ.clear()
    os.environ.update(environment)
    install_virtual_time()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores SIGINT.
    exec(code, {"__name__": "__main__"})
