"""Groups the tiles of consecutive frames into the scans that they were cut from."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gensec.runs.ledger import Entry
from gensec.runs.records import POSE_RESTORED_STATUSES, ScanRecord
from gensec_models.base.arrays import Item


@dataclass
class TiledScan:
    """A scan's record, and its sent and received tiles by tile index."""

    record: ScanRecord
    sent_tiles: dict[int, Item] = field(default_factory=dict)
    received_tiles: dict[int, Item] = field(default_factory=dict)


class TileAssembler:
    """Collects tiles, which must be added in transmission order, separately for each transmitter run.

    Args:
        on_scan: Called once for each scan: at its last tile, at the first tile of the same run's next scan, or by
            `close`, whichever comes first.
    """

    def __init__(self, on_scan: Callable[[TiledScan], None]) -> None:
        self._on_scan = on_scan
        self._open_scans_by_run: dict[int | None, TiledScan] = {}

    def add_frame(self, entry: Entry) -> None:
        """Add a frame to its scan, if it is a tile.

        A tile without a verified header counts as missing, because its position is unknown.
        """
        frame = entry.record
        if frame.tile is None or frame.tiles is None or frame.sequence is None or frame.status == "forwarded":
            return
        first_sequence = frame.sequence - frame.tile
        scan = self._open_scans_by_run.get(frame.run)
        if scan and (scan.record.first_sequence != first_sequence or scan.record.tiles != frame.tiles):
            self._finish_scan(frame.run)
            scan = None
        if scan is None:
            record = ScanRecord(
                run=frame.run,
                first_sequence=first_sequence,
                tiles=frame.tiles,
                holes=(),
                source=frame.source,
                crs=frame.crs,
            )
            scan = TiledScan(record)
            self._open_scans_by_run[frame.run] = scan

        if entry.sent is not None:
            scan.sent_tiles[frame.tile] = entry.sent
        if entry.received is not None and frame.status in POSE_RESTORED_STATUSES:
            scan.received_tiles[frame.tile] = entry.received
        if frame.tile == frame.tiles - 1:
            self._finish_scan(frame.run)

    def _finish_scan(self, run: int | None) -> None:
        """Record which tiles are missing from the open scan of `run`, and pass the scan to the callback."""
        scan = self._open_scans_by_run.pop(run)
        scan.record.holes = tuple(index for index in range(scan.record.tiles) if index not in scan.received_tiles)
        self._on_scan(scan)

    def close(self) -> None:
        """Finish all scans whose last tile has not arrived."""
        for run in list(self._open_scans_by_run):
            self._finish_scan(run)
