"""Reads the point clouds on one topic of a ROS 1 or ROS 2 bag, with the optional library rosbags."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError, reraise_as_input_error
from gensec_models.clouds.point_cloud_data import PointCloudData

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

_BAG_SUFFIXES = (".bag", ".db3", ".mcap")
_MESSAGE_TYPE = "sensor_msgs/msg/PointCloud2"
_DTYPE_BY_FIELD_DATATYPE = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
"""The NumPy type for each `datatype` constant of sensor_msgs/PointField."""
_NANOSECONDS_PER_SECOND = 1e9


def is_bag(path: Path) -> bool:
    """Return whether `path` has the extension of a ROS bag, or is the directory of a ROS 2 bag."""
    return path.suffix.lower() in _BAG_SUFFIXES or (path / "metadata.yaml").is_file()


def _convert_message(message: Any) -> PointCloudData:
    """Extract the points and the other fields of a deserialized PointCloud2, a class that rosbags generates."""
    fields = {field.name: field for field in message.fields}
    if not set("xyz") <= set(fields):
        raise ValueError(f"it has the fields {', '.join(fields)}, but x, y and z are required")
    byte_order = ">" if message.is_bigendian else "<"
    record_dtype = np.dtype(
        {
            "names": list(fields),
            "formats": [byte_order + _DTYPE_BY_FIELD_DATATYPE[field.datatype] for field in fields.values()],
            "offsets": [field.offset for field in fields.values()],
            "itemsize": message.point_step,
        }
    )
    records: Item = np.ndarray(
        shape=(message.height, message.width),
        dtype=record_dtype,
        buffer=message.data,
        strides=(message.row_step, message.point_step),
    )
    points = np.column_stack([records[axis].ravel() for axis in "xyz"]).astype(float)
    return PointCloudData(points=points, read_columns=lambda: {name: records[name].ravel() for name in fields})


class BagTopicReader:
    """Reads the PointCloud2 messages on one topic of a bag.

    Args:
        path: A ROS 1 `.bag`, or a ROS 2 directory, `.db3` or `.mcap`.
        topic: The topic's name. It may be None if exactly one topic has point clouds.

    Attributes:
        message_count: The number of messages on the topic.
        fps: The topic's mean message rate over the duration of the bag, or None if that is undefined.

    Raises:
        InputError: The bag is unreadable, `topic` does not select one point cloud topic, or rosbags is not installed.
    """

    def __init__(self, path: Path, topic: str | None) -> None:
        """Read the bag's index, and select the topic."""
        self._path = path
        with (
            reraise_as_input_error(f"{path}: is corrupt or not a ROS bag:", Exception),
            self._create_reader() as reader,
        ):
            message_counts = {
                name: topic_info.msgcount
                for name, topic_info in reader.topics.items()
                if topic_info.msgtype == _MESSAGE_TYPE and topic_info.msgcount
            }
            duration_s = reader.duration / _NANOSECONDS_PER_SECOND
        self._topic = self._select_topic(topic, list(message_counts))
        self.message_count: int = message_counts[self._topic]
        self.fps: float | None = None
        if self.message_count > 1 and duration_s > 0:
            self.fps = (self.message_count - 1) / duration_s

    def iterate_message_readers(self) -> Iterator[Callable[[], PointCloudData]]:
        """Yield for each message a function that deserializes it, so that a skipped message costs no decoding.

        Raises:
            InputError: The bag is corrupt. The yielded functions raise it for an invalid message.
        """
        with reraise_as_input_error(f"{self._path}: the bag is corrupt:", Exception), self._create_reader() as reader:
            for _, _, serialized_message in reader.messages(reader.topics[self._topic].connections):
                yield partial(self._read_message, reader, serialized_message)

    def _select_topic(self, topic: str | None, cloud_topics: list[str]) -> str:
        """Return the requested topic, or else the only one with point clouds."""
        if not cloud_topics:
            raise InputError(f"{self._path}: has no {_MESSAGE_TYPE} messages; record a topic of that type")
        if topic is not None and topic in cloud_topics:
            return topic
        remedy = f"set --topic to one of: {', '.join(cloud_topics)}"
        if topic:
            raise InputError(f"{self._path}: has no point clouds on the topic {topic}; {remedy}")
        if len(cloud_topics) > 1:
            raise InputError(f"{self._path}: has point clouds on {len(cloud_topics)} topics; {remedy}")
        return cloud_topics[0]

    def _create_reader(self) -> "AnyReader":
        """Create a rosbags reader, which opens the bag when it is used as a context manager."""
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ImportError as error:
            raise InputError(
                f"{self._path}: reading a ROS bag requires the library rosbags; run pip install 'gr-gensec[bags]'"
            ) from error
        return AnyReader([self._path], default_typestore=get_typestore(Stores.LATEST))

    def _read_message(self, reader: "AnyReader", serialized_message: bytes) -> PointCloudData:
        """Deserialize and convert one message."""
        with reraise_as_input_error(f"{self._path}: a message on the topic {self._topic} cannot be read:", Exception):
            return _convert_message(reader.deserialize(serialized_message, _MESSAGE_TYPE))
