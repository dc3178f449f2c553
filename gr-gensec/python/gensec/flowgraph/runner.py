"""Runs a flowgraph with a progress bar, and stops it cleanly on completion, an error, a stall or Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from gnuradio import gr

from gensec.blocks.base import list_blocks, raise_block_errors
from gensec.blocks.process_tuning import tune_process
from gensec.terminal import print_info, progress_bar
from gensec_models.base.medium import Source

_BASE_STALL_TIMEOUT_S = 120
"""How long a run with small objects may go without completing a frame."""
_STALL_TIMEOUT_S_PER_BYTE = 2e-6
"""The extra time for large objects, which take long to encode and decode, and longer to compare."""
_MAX_OBJECTS_IN_FLIGHT = 8
"""The number of objects whose sizes add to the stall timeout."""

_PROGRESS_POLL_INTERVAL_S = 0.02
_SHUTDOWN_POLL_INTERVAL_S = 0.05
_DECODING_NOTICE_DELAY_S = 1
"""The user is told why the program has not exited if decoding the remaining frames takes longer than this."""
_DRAIN_TIMEOUT_S = 3
"""How long frames in flight have to reach the sink before the flowgraph is stopped."""
_STOP_TIMEOUT_S = 20
"""How long to wait for the blocks' threads after stopping the flowgraph."""


def compute_stall_timeout_s(sources: Sequence[Source]) -> float:
    """Return how long a run that sends `sources` may go without completing a frame."""
    sizes_bytes = sorted(source.item.nbytes for source in sources)
    return _BASE_STALL_TIMEOUT_S + _STALL_TIMEOUT_S_PER_BYTE * sum(sizes_bytes[-_MAX_OBJECTS_IN_FLIGHT:])


@dataclass(frozen=True)
class FlowgraphJob:
    """Defines the progress and the end of a flowgraph's run.

    Attributes:
        title: The label of the progress bar.
        get_completed_count: Returns the number of completed frames or slots.
        total_count: The final value of `get_completed_count()`. With None the job runs until Ctrl-C, or until
            `is_complete()` is true.
        is_complete: Returns whether the job is complete. A flowgraph needs it if a source, such as a radio, never ends.
        stall_timeout_s: A job with a `total_count` fails if `get_completed_count()` does not increase for this long.
        poll_for_stop: Called about 50 times per second. If it returns True, the job ends.
    """

    title: str
    get_completed_count: Callable[[], int]
    total_count: int | None
    is_complete: Callable[[], bool] | None = None
    stall_timeout_s: float = _BASE_STALL_TIMEOUT_S
    poll_for_stop: Callable[[], bool] = lambda: False


def make_receive_job(title: str, get_completed_count: Callable[[], int], total_count: int | None) -> FlowgraphJob:
    """Announce that a receiver is listening, and return a job that ends on Ctrl-C or after `total_count` frames."""
    print_info("Listening; Ctrl-C ends the run.")
    return FlowgraphJob(
        title=title,
        get_completed_count=get_completed_count,
        total_count=None,
        is_complete=lambda: get_completed_count() >= (total_count or inf),
    )


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set, and restore the previous signal handlers afterward."""
    stop_requested = threading.Event()
    previous_handlers = {}
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[signal_number] = signal.signal(signal_number, lambda *_: stop_requested.set())
    try:
        yield stop_requested
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


class _StallTimer:
    """Measures the time since a progress count last increased."""

    def __init__(self, initial_count: int) -> None:
        self._count = initial_count
        self._last_progress_time = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._last_progress_time

    def update(self, count: int) -> bool:
        """Record the current count, and return whether it has increased."""
        if count <= self._count:
            return False
        self._count = count
        self._last_progress_time = time.monotonic()
        return True


class _RunningFlowgraph:
    """Starts a flowgraph, and has one method for each later phase of its run."""

    def __init__(self, flowgraph: gr.top_block, job: FlowgraphJob, stop_requested: threading.Event) -> None:
        self._flowgraph = flowgraph
        self._job = job
        self._stop_requested = stop_requested
        self._blocks = list_blocks(flowgraph)
        flowgraph.start()
        # `wait` has no timeout, so it gets a thread, which is alive for as long as the flowgraph runs.
        self._wait_thread = threading.Thread(target=flowgraph.wait, daemon=True)
        self._wait_thread.start()

    def _has_block_error(self) -> bool:
        return any(block.error for block in self._blocks)

    def _has_busy_block(self) -> bool:
        return any(block.is_busy() for block in self._blocks)

    def _should_stop(self) -> bool:
        if self._stop_requested.is_set() or self._job.poll_for_stop():
            return True
        return self._job.is_complete is not None and self._job.is_complete()

    def wait_for_job(self) -> str | None:
        """Show progress until the job ends. Return an error message if the flowgraph stalled or ended early."""
        job = self._job
        stall_timer = _StallTimer(0)
        with progress_bar(job.title, job.total_count) as set_progress:
            while not self._should_stop():
                self._wait_thread.join(_PROGRESS_POLL_INTERVAL_S)
                has_ended = not self._wait_thread.is_alive()
                completed_count = job.get_completed_count()
                if stall_timer.update(completed_count):
                    set_progress(completed_count)
                if self._has_block_error():
                    return None
                if has_ended:
                    if completed_count == job.total_count or any(block.is_closing for block in self._blocks):
                        return None
                    return "the flowgraph ended early; if it has a radio, check the radio's cable"
                if job.total_count and stall_timer.elapsed_s > job.stall_timeout_s:
                    return (
                        f"the flowgraph stopped making progress at {completed_count} of {job.total_count}: "
                        f"nothing was completed in {job.stall_timeout_s:.0f} s"
                    )
        return None

    def close_sources(self) -> None:
        """Make the blocks accept no further frames."""
        for block in self._blocks:
            block.is_closing = True

    def decode_remaining_frames(self) -> None:
        """Wait until all received frames are decoded, unless the user presses Ctrl-C or the decoder stalls."""
        stall_timer = _StallTimer(self._job.get_completed_count())
        notice_time = time.monotonic() + _DECODING_NOTICE_DELAY_S
        has_printed_notice = False
        while self._has_busy_block() and not self._has_block_error():
            stall_timer.update(self._job.get_completed_count())
            if self._stop_requested.wait(_SHUTDOWN_POLL_INTERVAL_S):
                return
            if stall_timer.elapsed_s > self._job.stall_timeout_s:
                return
            if not has_printed_notice and time.monotonic() > notice_time:
                print_info("Decoding the remaining frames; Ctrl-C drops them.")
                has_printed_notice = True

    def drain_and_stop(self) -> None:
        """Drop the frames that wait for the decoder, let those in flight reach the sink, and stop the flowgraph."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT_S
        ends_by_itself = self._job.is_complete is None
        for block in self._blocks:
            block.drop_pending_frames = True
        while self._wait_thread.is_alive() and time.monotonic() < deadline and not self._has_block_error():
            self._wait_thread.join(_SHUTDOWN_POLL_INTERVAL_S)
            if not ends_by_itself and not self._has_busy_block():
                break
        self._flowgraph.stop()
        self._wait_thread.join(_STOP_TIMEOUT_S)


def run_flowgraph(flowgraph: gr.top_block, job: FlowgraphJob, report: Callable[[], None] = lambda: None) -> None:
    """Run a flowgraph until its job ends. If a block raised an exception, raise that after the report is written.

    Args:
        flowgraph: A flowgraph that holds its blocks as attributes.
        job: Defines the progress and the end of the run.
        report: Called when the flowgraph has stopped, even after an error or Ctrl-C.

    Raises:
        RuntimeError: If the flowgraph stalled or ended early.
        KeyboardInterrupt: If Ctrl-C interrupted a job that has a `total`. It is the normal end of other jobs.
    """
    tune_process()
    with _catch_stop_signals() as stop_requested:
        running = _RunningFlowgraph(flowgraph, job, stop_requested)
        error_message = running.wait_for_job()
        was_interrupted = stop_requested.is_set()
        # A further Ctrl-C cancels the decoding of the remaining frames.
        stop_requested.clear()
        running.close_sources()
        if job.is_complete and not error_message:
            running.decode_remaining_frames()
        running.drain_and_stop()
        try:
            report()
        finally:
            raise_block_errors(flowgraph)
    if error_message:
        raise RuntimeError(error_message)
    if was_interrupted and job.total_count:
        raise KeyboardInterrupt
