"""MPEG's G-PCC as a digital baseline, with a search for the settings that make the best use of the bytes."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from math import inf

import numpy as np

from gensec_models.base.arrays import Item, NumericArray
from gensec_models.base.errors import InputError
from gensec_models.baselines.options import validate_choice
from gensec_models.baselines.scans.tmc3 import GpccSettings, Tmc3
from gensec_models.baselines.scans.voxel_codec import (
    VoxelCodec,
    convert_attribute_to_rgb,
    encode_scan_header,
    get_finest_useful_voxel_size,
    make_grid,
)
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_metrics import compare_scans
from gensec_models.codecs.byte_codec import cache_compression
from gensec_models.codecs.interface import DoesNotFit
from gensec_models.compression.grid_cells import AXIS_BITS
from gensec_models.compression.scan_header import ScanHeader
from gensec_models.compression.scan_statistics import ScanStatistics
from gensec_models.compression.voxel_grid import BLOCK_SIZES, VoxelGrid

TRISOUP_NODE_SIZES = (4, 8, 16, 32)
_NODE_SIZES_BY_TOOL = {"best": (0, *TRISOUP_NODE_SIZES), "octree": (0,), "trisoup": TRISOUP_NODE_SIZES}
_QPS = range(4, 52)

# The search for the scale at which the geometry fills its bytes.
_MIN_FILL = 0.97
_MAX_SEARCH_STEPS = 7
_MIN_BRACKET_RATIO = 1.01
_MIN_SCALED_SIDE = 4
"""The scan's longest side must span at least this many voxels, or TriSoup nodes, after scaling."""
_INITIAL_SIZE_EXPONENT = 1.7
"""The bitstream's size grows with a power of the scale, which would be 2 for a densely sampled surface."""
_SIZE_EXPONENT_RANGE = (0.3, 3)

_NEARLY_UNSCALED = 0.75
"""Above this scale, TriSoup is also tried without scaling, which blurs, and with another vertex precision."""
_UNSCALED_BUDGET_RATIO = 1.15
"""Such an unscaled encoding may exceed the geometry's part of the bytes by this ratio, at the attribute's cost."""
_GEOMETRY_BACKOFF = 0.6
"""If no attribute fits beside the geometry, the geometry's fraction of the bytes is multiplied by this."""
_MAX_SCORED_POINTS = 50_000


def _select_input_grid(statistics: ScanStatistics) -> VoxelGrid:
    """Return the integer grid for tmc3's input. A cloud that already has small integer coordinates keeps them."""
    has_integer_coordinates = (
        statistics.is_voxelized and statistics.voxel_size == 1 and not (statistics.min_corner % 1).any()
    )
    is_near_origin = (
        0 <= statistics.min_corner.min() <= statistics.min_corner.max() < 4 * statistics.extent < 2**AXIS_BITS
    )
    if has_integer_coordinates and is_near_origin:
        return VoxelGrid(1, (0, 0, 0), BLOCK_SIZES[0], True)
    voxel_size = max(get_finest_useful_voxel_size(statistics), statistics.extent / 2 ** (AXIS_BITS - 2))
    return make_grid(statistics, voxel_size)


class _SettingsSearch:
    """Finds G-PCC settings for one voxelized scan. Its `encode` runs the program once for each distinct setting."""

    def __init__(self, program: Tmc3, voxels: Item) -> None:
        self._program = program
        self._points = PointCloud.from_array(voxels).points
        self.encode = cache(partial(program.encode, voxels))
        self._min_scale = min(_MIN_SCALED_SIDE / max(np.ptp(self._points, axis=0).max(), 1), 1)

    def _find_largest_scale(self, node_size: int, initial_scale: float, max_bytes: float) -> GpccSettings | None:
        """Return the settings with the largest scale whose geometry fits in `max_bytes`, or None if none does."""
        min_scale = min(self._min_scale * max(node_size, 1), 1)
        fitting_scale = 0.0
        oversized_scale = inf
        best_settings = None
        size_exponent = _INITIAL_SIZE_EXPONENT
        previous_trial: tuple[float, int] | None = None
        scale = initial_scale
        for step in count(1):
            # Rounding to float16 lets a repeated scale hit the cache.
            scale = float(np.float16(min(max(scale, min_scale), 1)))
            settings = GpccSettings(node_size, scale)
            byte_count = len(self.encode(settings))
            if byte_count <= max_bytes:
                fitting_scale = scale
                best_settings = settings
            else:
                oversized_scale = scale

            is_filled = _MIN_FILL * max_bytes <= byte_count <= max_bytes
            lower_bound = max(fitting_scale, min_scale)
            is_exhausted = fitting_scale == 1 or oversized_scale <= _MIN_BRACKET_RATIO * lower_bound
            if is_filled or is_exhausted or (best_settings is not None and step >= _MAX_SEARCH_STEPS):
                break

            # A secant step on log size against log scale, or bisection if that would leave the bracket.
            if previous_trial is not None and previous_trial[0] != scale:
                previous_scale, previous_byte_count = previous_trial
                slope = np.log(byte_count / previous_byte_count) / np.log(scale / previous_scale)
                size_exponent = float(np.clip(slope, *_SIZE_EXPONENT_RANGE))
            previous_trial = (scale, byte_count)
            target_bytes = max_bytes * (1 + _MIN_FILL) / 2
            scale *= (target_bytes / byte_count) ** (1 / size_exponent)
            if oversized_scale < inf and not fitting_scale < scale < oversized_scale:
                scale = (lower_bound * oversized_scale) ** 0.5
        return best_settings

    def _iterate_candidates(
        self, node_sizes: tuple[int, ...], max_bytes: float, max_unscaled_bytes: float
    ) -> Iterator[GpccSettings]:
        """Yield the settings that fill the bytes for each node size, and unscaled variants that nearly fit."""
        # The first guess is one bit for each cell. TriSoup costs about as much as an octree with half its node size.
        cell_size = (len(self._points) / (8 * max_bytes)) ** 0.5
        for node_size in node_sizes:
            equivalent_cell_size = max(node_size / 2, 1)
            settings = self._find_largest_scale(node_size, equivalent_cell_size / cell_size, max_bytes)
            if settings is None:
                continue
            yield settings
            is_trisoup = node_size > 0
            if is_trisoup and settings.scale > _NEARLY_UNSCALED:
                for vertex_bits in (3,) if settings.scale == 1 else (2, 1):
                    unscaled_settings = GpccSettings(node_size, scale=1, vertex_bits=vertex_bits)
                    if len(self.encode(unscaled_settings)) <= max_unscaled_bytes:
                        yield unscaled_settings
                        break
            if is_trisoup and settings.scale == 1:
                return  # Larger nodes could only be coarser.
            cell_size = equivalent_cell_size / settings.scale

    def _compute_d1_db(self, settings: GpccSettings) -> float:
        """Return the D1 PSNR of these settings' geometry, on a subsample of the points."""
        odd_stride = (len(self._points) // _MAX_SCORED_POINTS + 2) | 1
        d1_db = compare_scans(self._points, self._program.decode(self.encode(settings)), odd_stride)["d1_db"]
        return inf if d1_db is None else d1_db

    def find_geometry_settings(
        self, node_sizes: tuple[int, ...], max_bytes: float, max_unscaled_bytes: float
    ) -> GpccSettings:
        """Return the settings with the best D1 PSNR in `max_bytes`, or in `max_unscaled_bytes` if they do not scale."""
        candidates = list(self._iterate_candidates(node_sizes, max_bytes, max_unscaled_bytes))
        if not candidates:
            raise DoesNotFit("G-PCC needs more bytes at its coarsest settings")
        return max(candidates, key=self._compute_d1_db) if len(candidates) > 1 else candidates[0]

    def add_attribute(self, settings: GpccSettings, max_bytes: int) -> GpccSettings | None:
        """Return `settings` with the lowest QP at which the whole bitstream fits, or None if it fits at none."""
        index = bisect_left(_QPS, True, key=lambda qp: len(self.encode(settings._replace(qp=qp))) <= max_bytes)
        return settings._replace(qp=_QPS[index]) if index < len(_QPS) else None


class GpccCodec(VoxelCodec):
    """G-PCC by the user's build of tmc3. The whole bitstream crosses the link, and that program decodes it.

    By default it tries the octree and TriSoup, each at the scale that fills the bytes, and takes the best D1 PSNR.
    Giving `scale`, `node` or `qp` fixes the geometry's settings instead.

    Args:
        program: The path of the executable, or its name on the PATH.
        tool: The geometry coders to try: `octree`, `trisoup`, or `best` for both.
        attribute_share: The fraction of the bytes for colors, or for intensity as gray. None is the dense codec's.
        scale: The factor, at most 1, by which positions are multiplied.
        node: TriSoup's node size (4, 8, 16 or 32), or 0 for the octree.
        qp: The attribute's quantization parameter, from 4 to 51. None is the lowest that fits.
        attributes: Whether colors or intensity are sent.
        margin_db: See `ByteCodec`.
        fixed_snr_db: See `ByteCodec`.
    """

    name = "gpcc"

    def __init__(
        self,
        program: str = "tmc3",
        tool: str = "best",
        attribute_share: float | None = None,
        scale: float | None = None,
        node: int = 0,
        qp: int | None = None,
        attributes: bool = True,
        margin_db: float | None = None,
        fixed_snr_db: float | None = None,
    ) -> None:
        super().__init__(attributes, margin_db, fixed_snr_db, attribute_share)
        if scale is not None and not 0 < scale <= 1:
            raise InputError(f"G-PCC: scale={scale} must be above 0 and at most 1")
        if node not in (0, *TRISOUP_NODE_SIZES):
            raise InputError(f"G-PCC: node={node} must be a TriSoup node size of 4, 8, 16 or 32, or 0 for the octree")
        if qp is not None and qp not in _QPS:
            raise InputError(f"G-PCC: qp={qp} must be from {_QPS[0]} to {_QPS[-1]}")
        self._node_sizes = _NODE_SIZES_BY_TOOL[validate_choice("tool", tool, _NODE_SIZES_BY_TOOL)]
        self._fixed_settings = GpccSettings(node, scale or 1, qp) if scale or node or qp else None
        self._program = Tmc3(str(program))

    def describe(self) -> dict[str, str]:
        """Return a label that names G-PCC and the channel code."""
        return {"label": self.label_for("G-PCC")}

    def rate_for(self, item: Item, snr_db: float) -> int:
        """Return the dense codec's automatic rate; or, with fixed settings, the largest rate as a mere ceiling."""
        return super().rate_for(item, snr_db) if self._fixed_settings is None else self.rates[-1]

    def _select_settings(self, search: _SettingsSearch, scan: Item, max_bytes: int) -> GpccSettings:
        """Return the user's settings, completed with a QP; or else search for geometry and attribute settings."""
        has_attribute = PointCloud.from_array(scan).attribute_name is not None
        if self._fixed_settings is not None:
            if not has_attribute:
                return self._fixed_settings._replace(qp=None)
            if self._fixed_settings.qp is not None:
                return self._fixed_settings
            return search.add_attribute(self._fixed_settings, max_bytes) or self._fixed_settings._replace(qp=_QPS[-1])

        geometry_fraction = 1 - self.get_attribute_fraction(scan)
        while True:
            max_unscaled_bytes = min(_UNSCALED_BUDGET_RATIO * geometry_fraction, 1) * max_bytes
            geometry = search.find_geometry_settings(
                self._node_sizes, geometry_fraction * max_bytes, max_unscaled_bytes
            )
            settings = search.add_attribute(geometry, max_bytes) if has_attribute else geometry
            if settings is not None:
                return settings
            geometry_fraction *= _GEOMETRY_BACKOFF

    @cache_compression
    def compress(self, item: Item, most_bytes: int) -> bytes:
        """Return the scan header followed by the G-PCC bitstream, in at most `most_bytes` bytes."""
        points = PointCloud.from_array(item).points
        grid = _select_input_grid(ScanStatistics.from_points(points))
        header = encode_scan_header(item, grid)
        max_bitstream_bytes = most_bytes - len(header)
        if max_bitstream_bytes < 1:
            raise DoesNotFit("the scan header and a G-PCC bitstream need more bytes")
        voxels = as_scan(np.rint((points - grid.origin) / grid.voxel_size), convert_attribute_to_rgb(item))
        search = _SettingsSearch(self._program, voxels)
        bitstream = search.encode(self._select_settings(search, item, max_bitstream_bytes))
        if len(bitstream) > max_bitstream_bytes:
            raise DoesNotFit(f"these settings of G-PCC take {len(header) + len(bitstream):,} bytes")
        return header + bitstream

    def decode_voxels(self, header: ScanHeader, content: bytes) -> tuple[NumericArray, NumericArray | None]:
        """Decode a G-PCC bitstream with the program."""
        voxels = PointCloud.from_array(self._program.decode(content))
        return voxels.points, voxels.colors if header.attribute_name else None
