"""Sources of a stream's frames: playback of a stored sequence, or point clouds from a socket."""

import time
from abc import ABC, abstractmethod
from functools import partial
from itertools import count
from math import inf
from pathlib import Path

import zmq

from gensec.streaming.serialization import MAX_CLOUD_BYTES, deserialize_cloud
from gensec.streaming.sockets import open_socket
from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source
from gensec_models.clouds.frame_sequence import FrameLoader, FrameSequence
from gensec_models.clouds.modality import Clouds

MIN_FPS = 0.01
MAX_FPS = 1000
"""The range of frame rates that a live stream accepts."""
_SOCKET_QUEUE_CLOUDS = 2
"""How many clouds ZeroMQ buffers for a `SocketSource`."""
_JITTER_TOLERANCE_PERIODS = 0.5
"""A `SocketSource` keeps its schedule if a frame is late by up to this fraction of the frame period."""


class FrameSource(ABC):
    """Produces frames, and holds the newest one until the consumer takes it.

    Attributes:
        fps: The frame rate of a live stream, in which a new frame replaces one that was not taken in time. If None,
            the source waits for the consumer, and skips no frame.
        captured_frame_count: The number of frames produced so far, including skipped ones.
        error_messages: The errors that occurred while frames were read. The consumer appends to it.
    """

    total_frame_count: int | None = None
    """The length of the stream, or None if it is endless."""

    def __init__(self, fps: float | None) -> None:
        if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
            raise InputError(f"fps={fps:g} is out of range; the frame rate must be from {MIN_FPS} to {MAX_FPS}")
        self.fps = fps
        self.captured_frame_count = 0
        self.error_messages: list[str] = []
        self._pending_frame: tuple[FrameLoader, float] | None = None

    def _store_frame(self, loader: FrameLoader, captured_s: float) -> None:
        """Make this frame the pending one, replacing any that was not taken."""
        self._pending_frame = (loader, captured_s)
        self.captured_frame_count += 1

    @abstractmethod
    def poll(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for new frames, and store the newest."""

    def pop_frame(self) -> tuple[FrameLoader, float] | None:
        """Remove the pending frame, and return its loader and its Unix time of capture, or None if there is none."""
        frame = self._pending_frame
        self._pending_frame = None
        return frame

    @property
    def has_pending_frame(self) -> bool:
        """Whether a frame is waiting for the consumer."""
        return self._pending_frame is not None

    @property
    def has_ended(self) -> bool:
        """Whether the consumer has taken the stream's last frame."""
        return self.captured_frame_count == self.total_frame_count and not self.has_pending_frame

    def close(self) -> None:  # noqa: B027
        """Release the source's resources, if it has any. Call this from the thread that calls `poll`."""


class PlaybackSource(FrameSource):
    """Plays a stored frame sequence. Its clock starts at the first call of `poll`.

    Args:
        sequence: The frames to play.
        fps: The frame rate, or None to produce each frame when the previous one has been taken.
        repeat: How many times the sequence is played, or 0 to repeat it without end.
    """

    def __init__(self, sequence: FrameSequence, fps: float | None = None, repeat: int = 1) -> None:
        super().__init__(fps)
        repetitions = range(repeat) if repeat else count()
        self._loaders = (loader for _ in repetitions for loader in sequence.iterate_loaders())
        self.total_frame_count = repeat * sequence.frame_count or None
        self._start_time_s = 0.0

    def _get_time_to_next_frame_s(self) -> float:
        """Return the time until the next frame is due, which is negative if it is overdue."""
        if self.captured_frame_count == self.total_frame_count:
            return inf
        if not self.fps:
            return inf if self.has_pending_frame else 0
        return self._start_time_s + self.captured_frame_count / self.fps - time.monotonic()

    def poll(self, timeout_s: float) -> None:
        """Sleep until the next frame is due or for `timeout_s`, and then advance to the newest frame that is due."""
        if not self._start_time_s:
            self._start_time_s = time.monotonic()
        time.sleep(min(max(self._get_time_to_next_frame_s(), 0), timeout_s))
        while True:
            time_to_frame_s = self._get_time_to_next_frame_s()
            if time_to_frame_s > 0:
                return
            loader = next(self._loaders, None)
            if loader is None:
                self.total_frame_count = self.captured_frame_count
                return
            self._store_frame(loader, captured_s=time.time() + time_to_frame_s)


class SocketSource(FrameSource):
    """Receives point clouds on a ZeroMQ PULL socket. A cloud's capture time is the time of its arrival.

    Args:
        address: The address to bind, as `PORT` or `HOST:PORT`.
        modality: Converts each cloud to the objects to send.
        tile_count: The number of tiles that each cloud is split into.
        fps: The largest rate at which frames are handed out, or None to hand out every cloud.
    """

    def __init__(self, address: str, modality: Clouds, tile_count: int = 1, fps: float | None = None) -> None:
        super().__init__(fps)
        self._socket = open_socket(
            zmq.PULL, address, bind=True, max_message_bytes=MAX_CLOUD_BYTES, high_water_mark=_SOCKET_QUEUE_CLOUDS
        )
        self._modality = modality
        self._tile_count = tile_count
        self._next_frame_time_s = 0.0
        self._loaded_cloud_count = 0

    def _load_sources(self, message: bytes) -> list[Source]:
        """Parse a socket message, and name its objects with the next cloud number."""
        name = Path(f"cloud-{self._loaded_cloud_count:05d}")
        sources = self._modality.make_sources(name, deserialize_cloud(message), self._tile_count)
        self._loaded_cloud_count += 1
        return sources

    def poll(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for one cloud. Without `fps`, receive none while a frame is pending."""
        if self.has_pending_frame and not self.fps:
            time.sleep(timeout_s)
        elif self._socket.poll(round(1000 * timeout_s)):
            loader = partial(self._load_sources, self._socket.recv())
            self._store_frame(loader, captured_s=time.time())

    def pop_frame(self) -> tuple[FrameLoader, float] | None:
        """Remove and return the pending frame. With `fps`, return None if it is early or a newer cloud has arrived."""
        if self.fps and self.has_pending_frame:
            now_s = time.monotonic()
            if now_s < self._next_frame_time_s or self._socket.poll(0):
                return None
            scheduled_time_s = max(self._next_frame_time_s, now_s - _JITTER_TOLERANCE_PERIODS / self.fps)
            self._next_frame_time_s = scheduled_time_s + 1 / self.fps
        return super().pop_frame()

    def close(self) -> None:
        """Close the socket."""
        self._socket.close()
