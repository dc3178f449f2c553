"""Creates a Stream Source from its parameters in GRC."""

from gensec.blocks.stream_source import StreamSource
from gensec.streaming.frame_sources import PlaybackSource, SocketSource
from gensec_models.automatic import AutomaticDispatcher
from gensec_models.base.errors import InputError
from gensec_models.base.modality import Modality
from gensec_models.clouds.frame_sequence import open_frame_sequence
from gensec_models.clouds.modality import Clouds
from gensec_models.codecs.interface import CodecBase, get_modality


def create_stream_source(
    codec: CodecBase | Modality | None = None,
    path: str = "",
    fps: float = 0,
    repeat: int = 1,
    topic: str = "",
    address: str = "",
) -> StreamSource:
    """Create a Stream Source for files or a socket, or with neither `path` nor `address` for the bundled samples.

    Args:
        codec: The codec or modality that reads the frames. None is point clouds and scans.
        path: A file, a directory or a ROS bag.
        fps: The frame rate of a live stream. With 0 every frame is sent, as fast as the link allows.
        repeat: How many times the files are played. 0 repeats them indefinitely.
        topic: The topic to read from a ROS bag.
        address: The "[HOST:]PORT" of a ZeroMQ PULL socket.

    Raises:
        InputError: If `address` is combined with `path`, or with a codec that does not take point clouds.
    """
    modality = get_modality(codec or AutomaticDispatcher())
    if not address:
        frames = open_frame_sequence(modality, [path] if path else [], topic, fps > 0)
        return StreamSource(modality, PlaybackSource(frames, fps or None, repeat))
    if path:
        raise InputError(f"the Stream Source has both address={address} and path={path}; clear one of them")
    if not isinstance(modality, Clouds):
        raise InputError(f"the Stream Source's address={address} receives point clouds; choose a point cloud codec")
    return StreamSource(modality, SocketSource(address, modality, fps=fps or None))
