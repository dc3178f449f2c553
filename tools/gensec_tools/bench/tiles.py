"""What sending a cloud in tiles gains over one frame: `gensec bench tiles`."""

import tempfile
from pathlib import Path

import numpy as np

from gensec.terminal import print_table
from gensec_models.base.arrays import FloatArray
from gensec_models.base.limits import OBJECT_POINT_COUNT
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import compute_distance_metrics
from gensec_models.clouds.sampling import sample_farthest_points
from gensec_tools.simulation import LoopbackConfig


def _transmit_cloud(path: Path, tile_count: int, config: LoopbackConfig) -> FloatArray:
    """Send a file through the loopback in `tile_count` tiles, and return the merged points that arrived."""
    codec = config.coding.create_codec()
    with tempfile.TemporaryDirectory() as run_directory:
        log = config.run_without_flowgraph(codec, codec.read_sources([path], tile_count), Path(run_directory))
        output_name = (log.scans or log.frames)[0].output
        if not output_name:
            raise RuntimeError(f"no frame arrived at {config.snr_db} dB; raise --snr")
        return read_points(log.directory / output_name)


def measure_tile_gain(path: Path, tile_count: int, config: LoopbackConfig) -> None:
    """Print the CD of one frame and of `tile_count` tiles, against 1,024 reference points for each tile.

    One reference is the farthest points, which the tiles hold. The other is random points, independent of the sender.
    """
    points = read_points(path)
    reference_count = tile_count * OBJECT_POINT_COUNT
    references = {
        "random": np.random.default_rng(config.seed).permutation(points)[:reference_count],
        "farthest": sample_farthest_points(points, reference_count),
    }
    single_frame_points = _transmit_cloud(path, 1, config)
    tiled_points = _transmit_cloud(path, tile_count, config)
    rows = []
    for label, reference in references.items():
        single_frame_cd = compute_distance_metrics(reference, single_frame_points).cd
        tiled_cd = compute_distance_metrics(reference, tiled_points).cd
        values = (1e3 * single_frame_cd, 1e3 * tiled_cd, tiled_cd / single_frame_cd)
        rows.append([f"{len(reference):,} {label} points", *(f"{value:.3f}" for value in values)])
    print_table(["CD e-3 against", "one frame", f"{tile_count} tiles", "ratio"], rows)
