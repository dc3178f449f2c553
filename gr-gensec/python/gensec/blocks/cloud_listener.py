"""The Cloud Listener block."""

from gensec.blocks.stream_source import StreamSource
from gensec.streaming.frame_sources import SocketSource
from gensec_models.clouds.modality import Clouds

_WINDOW_FRAMES = 2
"""The maximum number of frames between this block and the sink."""


class CloudListener(StreamSource):
    """Reads point clouds from a ZeroMQ PULL socket.

    Inputs:
        progress: The sink's `Credit` messages.

    Outputs:
        cloud: An `InputObject` for each cloud or tile, as from a Cloud Source.

    Args:
        address: "PORT" on the loopback interface, or "HOST:PORT".
        tile_count: The number of frames that each cloud is split into.
        keep_outliers: Whether to keep isolated points and points at the origin.
    """

    port = "cloud"

    def __init__(self, address: str, tile_count: int = 1, keep_outliers: bool = False) -> None:
        modality = Clouds(keep_outliers=keep_outliers)
        super().__init__(modality, SocketSource(address, modality, tile_count), _WINDOW_FRAMES)
