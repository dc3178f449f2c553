"""Saves a run's sent and received objects, and its symbols, as files in the run directory."""

from hashlib import sha256
from pathlib import Path

import numpy as np

from gensec.runs.ledger import Entry
from gensec.runs.output_paths import UniqueNameAllocator, insert_bounded
from gensec.runs.records import POSE_RESTORED_STATUSES, ScanRecord
from gensec_models.base.arrays import Item, serialize_npy
from gensec_models.base.atomic import write_atomic
from gensec_models.base.modality import Modality


def _hash_item(item: Item) -> bytes:
    """Return the SHA-256 of an array's dtype, shape and content."""
    hasher = sha256(f"{item.dtype}{item.shape}".encode())
    hasher.update(item.ravel().view(np.uint8).data)
    return hasher.digest()


class ObjectWriter:
    """Writes the files of frames and merged scans under unique names, and enters their paths in the records.

    Args:
        directory: The run directory, to which all returned and recorded paths are relative.
        modality: Determines the file format of the objects.
        saves_objects: Whether sent and received objects are saved.
        saves_symbols: Whether the symbols of all frames are saved, and not only those of undecoded frames.

    Attributes:
        has_georeferenced_files: Whether any cloud was also saved in the subdirectory `gis`.
    """

    def __init__(self, directory: Path, modality: Modality, *, saves_objects: bool, saves_symbols: bool) -> None:
        self.has_georeferenced_files = False
        self._directory = directory
        self._modality = modality
        self._saves_objects = saves_objects
        self._saves_symbols = saves_symbols
        self._name_allocator = UniqueNameAllocator(directory, modality.suffixes[0])
        self._saved_input_paths: dict[tuple[str, bytes], str | None] = {}
        """By subdirectory and content hash."""

    def _prepare_path(self, relative_path: str) -> Path:
        """Return the full path of an output file, after creating its parent directory."""
        path = self._directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _save_object(self, stem: str, item: Item | None) -> str | None:
        """Save an object and return its relative path, or return None if there is nothing to save."""
        if item is None or not self._saves_objects:
            return None
        relative_path = stem + self._modality.suffixes[0]
        self._modality.save(item, self._prepare_path(relative_path))
        return relative_path

    def _save_input_once(self, subdirectory: str, stem: str, item: Item | None) -> str | None:
        """Save an input object and return its relative path. If it was sent before, return the earlier file's path."""
        if item is None or not self._saves_objects:
            return None
        cache_key = (subdirectory, _hash_item(item))
        if cache_key not in self._saved_input_paths:
            relative_path = self._save_object(f"{subdirectory}/{stem}", item)
            insert_bounded(self._saved_input_paths, cache_key, relative_path)
        return self._saved_input_paths[cache_key]

    def _save_georeferenced_copy(self, stem: str, cloud: Item | None, crs: str | None) -> None:
        """Also save a cloud as LAZ if it has a coordinate reference system, which PLY cannot store."""
        if cloud is None or not crs or not self._saves_objects:
            return
        from gensec_models.clouds.formats.las import write_laz

        write_laz(self._prepare_path(f"gis/{stem}.laz"), cloud, crs)
        self.has_georeferenced_files = True

    def _allocate_frame_stem(self, entry: Entry, frame_index: int) -> str:
        """Return a unique stem from the name of the frame's input file, or from `frame_index` if that is unknown."""
        frame = entry.record
        prefix = "" if frame.tile is None else "tiles/"
        if not frame.source:
            return self._name_allocator.allocate_stem(f"{prefix}{frame_index:05d}")
        ending = "" if frame.tile is None else f".{frame.tile:03d}"
        return self._name_allocator.allocate_stem(prefix + Path(frame.source).stem, ending)

    def save_frame(self, entry: Entry, frame_index: int) -> None:
        """Save a frame's objects and symbols, and set their paths in `entry.record`.

        Args:
            entry: The frame's result.
            frame_index: The number of earlier frames in the run.
        """
        frame = entry.record
        frame.symbols = None
        is_undecoded = frame.status == "undecoded"
        is_live_stream = bool(frame.captured_s)
        if not (self._saves_objects or self._saves_symbols or (is_undecoded and not is_live_stream)):
            return
        stem = self._allocate_frame_stem(entry, frame_index)
        frame.reference = self._save_input_once("sent", stem, entry.sent)
        frame.original = self._save_input_once("originals", stem, entry.original)
        output_stem = stem if frame.status == "ok" else f"{stem}.{frame.status}"
        frame.output = self._save_object(output_stem, entry.received)
        if frame.status in POSE_RESTORED_STATUSES and frame.tile is None:
            self._save_georeferenced_copy(stem, entry.received, frame.crs)
        if entry.symbols is not None and (self._saves_symbols or is_undecoded):
            frame.symbols = f"{stem}.symbols.npy"
            write_atomic(self._prepare_path(frame.symbols), serialize_npy(entry.symbols))

    def save_scan(self, record: ScanRecord, sent_tiles: list[Item], received_tiles: list[Item]) -> None:
        """Save the union of the sent tiles and the union of the received tiles, and set their paths in `record`."""
        stem = self._name_allocator.allocate_stem(Path(record.source).stem if record.source else "scan")
        sent_cloud = np.concatenate(sent_tiles) if sent_tiles else None
        record.reference = self._save_input_once("sent", stem, sent_cloud)
        received_cloud = np.concatenate(received_tiles) if received_tiles else None
        record.output = self._save_object(stem, received_cloud)
        self._save_georeferenced_copy(stem, received_cloud, record.crs)
