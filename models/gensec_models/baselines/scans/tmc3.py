"""Runs the user's build of `tmc3`, MPEG's reference software for G-PCC, close to its common test conditions."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from plyfile import PlyData, PlyElement

from gensec_models.base.arrays import Item
from gensec_models.base.errors import InputError
from gensec_models.clouds.attributes import extract_colors
from gensec_models.clouds.files import read_point_cloud_data
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.scan import as_scan

_TIMEOUT_S = 1800
_MAX_REPORTED_ERRORS = 3
_BITSTREAM_NAME = "stream"

_COMMON_OPTIONS = (f"compressedStreamPath={_BITSTREAM_NAME}", "convertPlyColourspace=1")
_GEOMETRY_OPTIONS = (
    "neighbourAvailBoundaryLog2=8",
    "intra_pred_max_node_size_log2=6",
    "planarEnabled=0",
    "planarModeIdcmUse=0",
    "mergeDuplicatedPoints=1",
)
_OCTREE_OPTIONS = ("trisoupNodeSizeLog2=0", "maxNumQtBtBeforeOt=4", "minQtbtSizeLog2=0")
_SMALLEST_TRISOUP_NODE_SIZE = 4
_SMALLEST_TRISOUP_NODE_OPTIONS = ("trisoupCentroidResidualEnabled=0", "trisoupFaceVertexEnabled=0")
_RAHT_OPTIONS = ("rahtPredictionSearchRange=50000", "transformType=0", "qpChromaOffset=-2", "bitdepth=8")


class GpccSettings(NamedTuple):
    """The settings of one encoding.

    Attributes:
        node_size: The side of TriSoup's nodes in voxels, or 0 for the plain octree.
        scale: The factor, at most 1, by which positions are multiplied before they are rounded.
        qp: RAHT's quantization parameter, or None to code no attribute.
        vertex_bits: The precision of TriSoup's vertices.
    """

    node_size: int
    scale: float
    qp: int | None = None
    vertex_bits: int = 2

    def format_options(self) -> list[str]:
        """Return tmc3's command-line options for these settings, without the leading dashes."""
        options = [*_GEOMETRY_OPTIONS, f"positionQuantizationScale={self.scale}"]
        if self.node_size == 0:
            options += _OCTREE_OPTIONS
        else:
            options.append("inferredDirectCodingMode=0")
            options.append(f"trisoupNodeSizeLog2={self.node_size.bit_length() - 1}")
            options.append(f"trisoupQuantizationBits={self.vertex_bits}")
            if self.node_size == _SMALLEST_TRISOUP_NODE_SIZE:
                options += _SMALLEST_TRISOUP_NODE_OPTIONS
        if self.qp is None:
            options.append("disableAttributeCoding=1")
        else:
            # tmc3 applies to an `attribute` the settings that precede it, so it must come last.
            options += [*_RAHT_OPTIONS, f"qp={self.qp}", "attribute=color"]
        return options


def _write_input_ply(path: Path, voxels: PointCloud) -> None:
    """Write a PLY file with float32 coordinates, since tmc3 does not know the type `double`."""
    columns = dict(zip("xyz", voxels.points.T.astype(np.float32), strict=True))
    if voxels.colors is not None:
        columns |= dict(zip(("red", "green", "blue"), voxels.colors.T, strict=True))
    row_dtype = np.dtype([(name, values.dtype) for name, values in columns.items()])
    rows = np.rec.fromarrays(list(columns.values()), row_dtype)
    PlyData([PlyElement.describe(rows, "vertex")]).write(path)


class Tmc3:
    """The G-PCC encoder and decoder.

    Args:
        program: The path of the executable, or its name on the PATH.
    """

    def __init__(self, program: str) -> None:
        executable = shutil.which(str(Path(program).expanduser())) or shutil.which(program)
        if executable is None:
            raise InputError(
                f"G-PCC: found no program {program}; build MPEG's TMC13, and give --codec gpcc,program=PATH"
            )
        self._executable = str(Path(executable).absolute())

    def _run_program(self, working_directory: Path, options: list[str], output_name: str) -> Path:
        """Run tmc3, and return the path of its output file. Raise InputError with its errors if it fails."""
        command = [self._executable, *(f"--{option}" for option in (*_COMMON_OPTIONS, *options))]
        process = subprocess.run(
            command, cwd=working_directory, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S
        )
        output_path = working_directory / output_name
        if process.returncode != 0 or not output_path.exists():
            lines = (process.stdout + process.stderr).strip().splitlines()
            error_lines = [line for line in lines if line.lower().startswith("error")]
            details = "; ".join(error_lines[:_MAX_REPORTED_ERRORS] or lines[-1:])
            raise InputError(f"{self._executable}: ended with status {process.returncode}: {details}")
        return output_path

    def encode(self, voxels: Item, settings: GpccSettings) -> bytes:
        """Return the bitstream of a scan whose coordinates are non-negative integers."""
        with TemporaryDirectory() as directory:
            _write_input_ply(Path(directory, "in.ply"), PointCloud.from_array(voxels))
            options = ["mode=0", "uncompressedDataPath=in.ply", *settings.format_options()]
            return self._run_program(Path(directory), options, _BITSTREAM_NAME).read_bytes()

    def decode(self, bitstream: bytes) -> Item:
        """Return the scan in a bitstream, in the coordinates that `encode` was given."""
        with TemporaryDirectory() as directory:
            Path(directory, _BITSTREAM_NAME).write_bytes(bitstream)
            options = ["mode=1", "reconstructedDataPath=out.ply", "outputBinaryPly=1"]
            contents = read_point_cloud_data(self._run_program(Path(directory), options, "out.ply"))
            return as_scan(contents.points, extract_colors(contents.read_columns()))
