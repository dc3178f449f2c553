"""Frame sequences that are read on demand: a list of files, a topic of a ROS bag, or the bundled animation."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gensec_models.base.errors import InputError
from gensec_models.base.medium import Source, find_files
from gensec_models.base.modality import Modality
from gensec_models.clouds.files import read_scan
from gensec_models.clouds.formats.bags import BagTopicReader, is_bag
from gensec_models.clouds.horse_animation import GAIT_FRAME_COUNT, animate_horse
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData
from gensec_models.clouds.scan_modality import Scans

DEFAULT_FPS = 10.0
"""The frame rate of a sequence that has no timestamps."""

FrameLoader = Callable[[], list[Source]]
"""Reads one frame when it is called. It raises InputError if the frame is invalid."""


@dataclass(frozen=True)
class FrameSequence:
    """A replayable sequence of frames. A frame whose loader is not called is never decoded.

    Attributes:
        frame_count: The number of frames.
        iterate_loaders: Returns a new iterator over the loaders of all frames, starting at the first.
        fps: The frame rate of the recording, or `DEFAULT_FPS` if it is unknown.
    """

    frame_count: int
    iterate_loaders: Callable[[], Iterator[FrameLoader]]
    fps: float = DEFAULT_FPS


def _load_cloud_frame(modality: Clouds, name: str, read_data: Callable[[], PointCloudData]) -> list[Source]:
    """Read a frame that has no file, and convert it to a single untiled source called `name`."""
    return modality.make_sources(Path(name), read_data(), 1)


def _open_bag(modality: Clouds, path: Path, topic: str | None) -> FrameSequence:
    """Open the point cloud messages on one topic of a ROS bag."""
    bag = BagTopicReader(path, topic)

    def iterate_message_loaders() -> Iterator[FrameLoader]:
        for index, read_message in enumerate(bag.iterate_message_readers()):
            yield partial(_load_cloud_frame, modality, f"{path.stem}-{index:05d}", read_message)

    return FrameSequence(
        frame_count=bag.message_count, iterate_loaders=iterate_message_loaders, fps=bag.fps or DEFAULT_FPS
    )


def _open_animation(modality: Clouds) -> FrameSequence:
    """Open one gait cycle of the bundled horse."""
    horse = PointCloud.from_array(read_scan(Scans.samples_directory / "horse.laz"))
    loaders: list[FrameLoader] = [
        partial(_load_cloud_frame, modality, f"trot-{index:02d}", partial(animate_horse, horse, index))
        for index in range(GAIT_FRAME_COUNT)
    ]
    return FrameSequence(frame_count=len(loaders), iterate_loaders=lambda: iter(loaders))


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key that compares the digits in a file name as numbers, so that frame2 precedes frame10."""
    parts = re.split(r"(\d+)", path.name)
    # The captured digits are at the odd indices.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _open_files(modality: Modality, paths: Sequence[str | Path], use_natural_order: bool) -> FrameSequence:
    """Open files as one frame each. The order of `paths` is kept, and only each directory's files are sorted."""
    # For an empty list, find_files returns the bundled samples.
    path_groups = [[path] for path in paths] or [[]]
    file_paths: list[Path] = []
    for path_group in path_groups:
        group_files = find_files(path_group, modality.suffixes, modality.samples_directory)
        file_paths += sorted(group_files, key=_get_natural_sort_key) if use_natural_order else group_files

    def iterate_file_loaders() -> Iterator[FrameLoader]:
        for file_path in file_paths:
            yield partial(modality.read_sources, [file_path])

    return FrameSequence(frame_count=len(file_paths), iterate_loaders=iterate_file_loaders)


def open_frame_sequence(
    modality: Modality, paths: Sequence[str | Path], topic: str | None = None, live: bool = True
) -> FrameSequence:
    """Open files, directories or a ROS bag as a sequence of frames.

    Args:
        modality: Reads the frames.
        paths: Files and directories, or a single bag. If empty, the bundled samples are used.
        topic: The bag's topic. It may be None if the bag has only one topic with point clouds.
        live: Whether the frames are played as a stream. If so, a directory's files are sorted by the numbers in their
            names, and the bundled sample for point clouds is an animation.

    Raises:
        InputError: A path or the topic does not exist, or a bag or a topic is combined with unsuitable inputs.
    """
    bag_paths = [path for path in map(Path, paths) if is_bag(path)]
    if topic and not bag_paths:
        raise InputError(f"--topic {topic} applies only to a bag; give a ROS bag as the input, or omit --topic")
    if bag_paths:
        if len(paths) > 1:
            raise InputError(f"{bag_paths[0]}: a bag must be the only input, but {len(paths)} inputs were given")
        if not isinstance(modality, Clouds):
            raise InputError(f"{bag_paths[0]}: a bag can be sent only by a point cloud codec; choose another --codec")
        return _open_bag(modality, bag_paths[0], topic)
    if live and not paths and isinstance(modality, Clouds):
        return _open_animation(modality)
    return _open_files(modality, paths, use_natural_order=live)
