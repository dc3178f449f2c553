"""The time and memory to read a large file and select its 1,024 points: `gensec bench files`."""

import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from pypcd4 import pypcd4

from gensec.terminal import print_table, track_progress
from gensec_models.base.arrays import FloatArray
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import write_ply
from gensec_models.clouds.sources import load_source

_ASCII_PLY_HEADER = (
    "ply\nformat ascii 1.0\nelement vertex {point_count}\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)
_ASCII_PCD_HEADER = (
    "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    "WIDTH {point_count}\nHEIGHT 1\nPOINTS {point_count}\nDATA ascii\n"
)
_TEXT_CHUNK_COUNT = 100


class _LoadCost(NamedTuple):
    wall_time_s: float
    cpu_time_s: float
    peak_memory_gb: float


def _write_text(path: Path, points: FloatArray, header: str = "", separator: str = " ") -> None:
    """Write a header and one row for each point. Formatting many rows at once is much faster than `np.savetxt`."""
    row_format = separator.join(["%.3f"] * 3) + "\n"
    with path.open("w") as file:
        file.write(header.format(point_count=len(points)))
        for rows in np.array_split(points, _TEXT_CHUNK_COUNT):
            file.write(row_format * len(rows) % tuple(rows.ravel().tolist()))


def _write_las(path: Path, points: FloatArray) -> None:
    """Write a LAS or LAZ file with a resolution of a millimeter."""
    survey = laspy.create()
    survey.header.scales = [1e-3] * 3
    survey.x, survey.y, survey.z = points.T
    survey.write(path)


def _write_compressed_pcd(path: Path, points: FloatArray) -> None:
    pypcd4.PointCloud.from_xyz_points(points).save(path, pypcd4.Encoding.BINARY_COMPRESSED)


def _write_kitti_bin(path: Path, points: FloatArray) -> None:
    """Write float32 rows of x, y, z and a zero intensity."""
    np.pad(points, ((0, 0), (0, 1))).astype("<f4").tofile(path)


_WRITERS: dict[str, Callable[[Path, FloatArray], None]] = {
    "ply": write_ply,
    "ascii.ply": partial(_write_text, header=_ASCII_PLY_HEADER),
    "pcd": _write_compressed_pcd,
    "ascii.pcd": partial(_write_text, header=_ASCII_PCD_HEADER),
    "las": _write_las,
    "laz": _write_las,
    "npy": np.save,
    "bin": _write_kitti_bin,
    "xyz": _write_text,
    "csv": partial(_write_text, header="x,y,z\n", separator=","),
}


def read_peak_memory_gb() -> float:
    """Return this process's peak resident memory. Unlike `getrusage`, it does not inherit the parent's peak."""
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return peak_kib * 1024 / 1e9


def generate_terrain(point_count: int) -> FloatArray:
    """Return random points on smooth hills that are 500 units wide, shape (point_count, 3)."""
    points = np.random.default_rng(0).uniform(0, 500, (point_count, 3))
    points[:, 2] = 20 * np.sin(points[:, 0] / 40) * np.cos(points[:, 1] / 70)
    return points


def _time_loading(path: Path) -> _LoadCost:
    """Load a file as a small object in this process, and return what that cost."""
    start_wall_time = time.perf_counter()
    start_cpu_time = time.process_time()
    load_source(path)
    return _LoadCost(time.perf_counter() - start_wall_time, time.process_time() - start_cpu_time, read_peak_memory_gb())


def _measure_format(suffix: str, points: FloatArray) -> _LoadCost:
    """Write the points in one format, and load the file in a new process, whose peak memory is then meaningful."""
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("spawn")) as executor:
        path = Path(directory, f"terrain.{suffix}")
        _WRITERS[suffix](path, points)
        return executor.submit(_time_loading, path).result()


def measure_file_loading(point_count: int, suffixes: list[str] | None) -> None:
    """Print the cost of loading `point_count` points in each format, and its ratio to a file a tenth that size."""
    suffixes = suffixes or list(_WRITERS)
    for suffix in suffixes:
        if suffix not in _WRITERS:
            raise InputError(f"--kind {suffix} must be one of {', '.join(_WRITERS)}")
    points = generate_terrain(point_count)
    rows = []
    for suffix in track_progress("Measuring", suffixes):
        small_cost = _measure_format(suffix, points[: point_count // 10])
        cost = _measure_format(suffix, points)
        cpu_time_ratio = cost.cpu_time_s / small_cost.cpu_time_s
        times = [f"{cost.wall_time_s:.1f}", f"{cost.cpu_time_s:.1f}"]
        rows.append([suffix, *times, f"{cost.peak_memory_gb:.2f}", f"{cpu_time_ratio:.1f}"])
    print_table([f"{point_count:,} points", "wall s", "CPU s", "peak GB", "CPU ratio to a tenth"], rows)
