"""What the dense codec is compared with: G-PCC at its usual rate points, and the bits of a good channel code."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gensec.runs.scoring import write_csv
from gensec.terminal import print_info, print_table, track_progress
from gensec_models.base.arrays import Item
from gensec_models.base.medium import Source
from gensec_models.base.metric import Scores
from gensec_models.baselines.scans.gpcc import TRISOUP_NODE_SIZES
from gensec_models.baselines.scans.tmc3 import GpccSettings, Tmc3
from gensec_models.clouds.scan import as_scan, get_points
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.codecs.byte_codec import ByteCodec

_CAPACITY_GAP_DB = 2
"""How far from the Shannon limit a good channel code is assumed to operate, with no further margin."""
_OCTREE_SCALES = (0.125, 0.25, 0.375, 0.5, 0.75)
_RAHT_QPS = (51, 46, 40, 34, 28)
_TABLE_COLUMNS = ["cloud", "tool", "bits", "d1_db", "d2_db", "y_db"]

# A G-PCC bitstream is a sequence of data units: one byte of type, four of length, and the content.
_UNIT_HEADER_BYTES = 5
_GEOMETRY_UNIT_TYPE = 2
_ATTRIBUTE_UNIT_TYPE = 4


def compute_bit_budget(rate: float, snr_db: float) -> float:
    """Return the bits that `rate` real symbols carry at the capacity of an SNR 2 dB below `snr_db`."""
    return float(rate * np.log2(1 + 10 ** ((snr_db - _CAPACITY_GAP_DB) / 10)) / 2)


def score_at_bit_budget(codec: ByteCodec, scan: Item, bit_count: float) -> Scores:
    """Return a digital codec's metrics for a scan if it gets `bit_count` bits without errors."""
    item = codec.modality.preprocess_item(Source(Path(), scan)).item
    decoded = codec.decompress(codec.compress(item, int(bit_count // 8)))
    assert decoded is not None
    return compare_scans(scan, decoded)


def _count_unit_bits(bitstream: bytes, unit_type: int) -> int:
    """Return the content bits of a G-PCC bitstream's data units of one type, which excludes the parameter sets."""
    offset = 0
    byte_count = 0
    while offset < len(bitstream):
        unit_length = int.from_bytes(bitstream[offset + 1 : offset + _UNIT_HEADER_BYTES], "big")
        if bitstream[offset] == unit_type:
            byte_count += unit_length
        offset += _UNIT_HEADER_BYTES + unit_length
    return 8 * byte_count


def _measure_rate_points(program: Tmc3, scan: Item) -> Iterator[dict[str, object]]:
    """Yield a table row for each setting: the octree and TriSoup without colors, and RAHT on lossless geometry."""
    cases = [("octree", GpccSettings(node_size=0, scale=scale)) for scale in _OCTREE_SCALES]
    cases += [("trisoup", GpccSettings(node_size=size, scale=1)) for size in reversed(TRISOUP_NODE_SIZES)]
    cases += [("raht", GpccSettings(node_size=0, scale=1, qp=qp)) for qp in _RAHT_QPS]
    for tool, settings in cases:
        codes_colors = settings.qp is not None
        sent = scan if codes_colors else as_scan(get_points(scan))
        bitstream = program.encode(sent, settings)
        scores = compare_scans(sent, program.decode(bitstream))
        bit_count = _count_unit_bits(bitstream, _ATTRIBUTE_UNIT_TYPE if codes_colors else _GEOMETRY_UNIT_TYPE)
        metric_names = ("y_db",) if codes_colors else ("d1_db", "d2_db")
        yield {"tool": tool, "bits": bit_count} | {name: round(scores[name] or 0, 2) for name in metric_names}


def tabulate_gpcc(sources: list[Source], program: str, table_path: Path) -> None:
    """Write and print G-PCC's rate points for voxelized scans. A row's `bits` are its geometry's or its colors'."""
    tmc3 = Tmc3(program)
    rows = []
    for source in track_progress("Clouds", sources):
        rows += [{"cloud": source.path.stem} | row for row in _measure_rate_points(tmc3, source.item)]
    write_csv(table_path, _TABLE_COLUMNS, rows)
    print_table(_TABLE_COLUMNS, ([row.get(name, "") for name in _TABLE_COLUMNS] for row in rows))
    print_info(f"Table: {table_path}")
