"""The Cloud Publisher block."""

import json

import zmq

from gensec.blocks.base import Block
from gensec.blocks.socket_options import LINGER_MS, MAX_HANDSHAKE_BYTES
from gensec.link.messages import DecodedObject, Event
from gensec.runs.ledger import make_received_entry
from gensec.runs.records import POSE_RESTORED_STATUSES
from gensec.streaming.sockets import open_socket
from gensec_models.base.arrays import serialize_npy
from gensec_models.base.modality import Modality
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.scan import as_scan, is_scan
from gensec_models.clouds.scan_modality import Scans
from gensec_models.codecs.interface import CodecBase, get_modality

_FORMAT_VERSION = 1
_PUBLISHED_RECORD_FIELDS = ("sequence", "run", "status", "captured_s", "snr_db_measured", "tile", "tiles")
_MAX_QUEUED_OBJECTS = 4
"""The number of objects that are queued for a slow subscriber before further ones are dropped."""


class CloudPublisher(Block):
    """Publishes decoded objects, in their original coordinates, on a ZeroMQ PUB socket. A slow subscriber misses some.

    Each ZeroMQ message has two parts: JSON metadata, and the object as a .npy file.

    Inputs:
        frames: The decoder's output. Only a `DecodedObject` whose pose is known is published.

    Args:
        address: "PORT" on the loopback interface, or "HOST:PORT".
        codec: The codec or modality of the objects. None is point clouds and scans.
    """

    def __init__(self, address: str, codec: CodecBase | Modality | None = None) -> None:
        super().__init__(inputs={"frames": DecodedObject})
        self._modality = get_modality(codec or Scans())
        self._socket = open_socket(
            zmq.PUB, address, bind=True, max_message_bytes=MAX_HANDSHAKE_BYTES, high_water_mark=_MAX_QUEUED_OBJECTS
        )
        self._socket.linger = LINGER_MS

    def on_frames(self, event: Event) -> None:
        """Publish the event's object, if it has one."""
        if not isinstance(event, DecodedObject):
            return
        entry = make_received_entry(event, self._modality)
        item = entry.received
        if item is None or entry.record.status not in POSE_RESTORED_STATUSES:
            return
        if isinstance(self._modality, Clouds) and not is_scan(item):
            item = as_scan(item)
        metadata = {"format_version": _FORMAT_VERSION}
        for name in _PUBLISHED_RECORD_FIELDS:
            metadata[name] = getattr(entry.record, name)
        self._socket.send_multipart([json.dumps(metadata).encode(), serialize_npy(item)], copy=False)

    def stop(self) -> bool:
        """Close the socket."""
        self._socket.close()
        return True
