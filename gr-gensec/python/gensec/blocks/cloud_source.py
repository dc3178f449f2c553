"""The Cloud Source block."""

from collections.abc import Sequence
from typing import Self

from gensec.blocks.object_source import DEFAULT_WINDOW_FRAMES, ObjectSource
from gensec_models.base.medium import Source
from gensec_models.clouds.modality import Clouds


class CloudSource(ObjectSource):
    """An Object Source for point clouds.

    Inputs:
        progress: The sink's `Credit` messages.

    Outputs:
        cloud: An `InputObject` for each cloud or tile, centered and scaled to an RMS radius of 1.
    """

    port = "cloud"

    def __init__(self, sources: Sequence[Source], repeat: int = 1, window_frames: int = DEFAULT_WINDOW_FRAMES) -> None:
        super().__init__(Clouds(), sources, repeat, window_frames)

    @classmethod
    def from_path(
        cls,
        path: str,
        tile_count: int = 1,
        repeat: int = 1,
        window_frames: int = DEFAULT_WINDOW_FRAMES,
        keep_outliers: bool = False,
        columns: str = "",
    ) -> Self:
        """Create a source that reads point clouds or meshes from files.

        Args:
            path: A file or a directory. If it is empty, the bundled objects are sent.
            tile_count: The number of frames that each file is split into.
            repeat: How many times all objects are sent. 0 repeats them indefinitely.
            window_frames: The maximum number of frames between this block and the sink.
            keep_outliers: Whether to keep isolated points and points at the origin.
            columns: The column names of a table or .bin file whose layout is ambiguous, such as "_,x,y,z".
        """
        modality = Clouds(keep_outliers=keep_outliers, columns=columns)
        sources = modality.read_sources([path] if path else [], tile_count)
        return cls(sources, repeat, window_frames)
