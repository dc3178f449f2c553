"""Reader of COLMAP sparse models, in the text and the binary format."""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from gensec_models.base.arrays import FloatArray
from gensec_models.base.text import open_text
from gensec_models.images.nerf_frames import NerfFrame

_PARAMETER_NAMES_BY_MODEL = {
    "SIMPLE_PINHOLE": ("fl_x", "cx", "cy"),
    "PINHOLE": ("fl_x", "fl_y", "cx", "cy"),
    "SIMPLE_RADIAL": ("fl_x", "cx", "cy", "k1"),
    "RADIAL": ("fl_x", "cx", "cy", "k1", "k2"),
    "OPENCV": ("fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"),
    "OPENCV_FISHEYE": ("fl_x", "fl_y", "cx", "cy", "k1", "k2", "k3", "k4"),
    "FULL_OPENCV": ("fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
}
"""The `transforms.json` key of each camera model's parameters. The models are in the order of COLMAP's model IDs."""
_MODEL_NAMES_BY_ID = dict(enumerate(_PARAMETER_NAMES_BY_MODEL))
_POINT_2D_BYTES = 24
"""Size of one feature point in `images.bin`: x and y as doubles, and a 64-bit ID."""


@dataclass(frozen=True)
class _ColmapImage:
    """One registered image. `pose` is world-to-camera: the quaternion (w, x, y, z), then the translation."""

    name: str
    camera_id: int
    pose: Sequence[float]

    def get_camera_to_world(self) -> FloatArray:
        """Return the camera-to-world matrix (3, 4) in the OpenGL convention."""
        w, x, y, z = self.pose[:4]
        rotation = Rotation.from_quat([x, y, z, w]).as_matrix().T
        position = -rotation @ self.pose[4:]
        # COLMAP's camera axes are right, down and forward; OpenGL's are right, up and backward.
        return np.column_stack([rotation * [1, -1, -1], position])


def _get_parameter_names(model_name: str) -> tuple[str, ...]:
    """Return the names of a camera model's parameters, or raise ValueError for an unsupported model."""
    if model_name not in _PARAMETER_NAMES_BY_MODEL:
        raise ValueError(f"camera model {model_name} is not supported; run colmap image_undistorter first")
    return _PARAMETER_NAMES_BY_MODEL[model_name]


def _make_intrinsics(model_name: str, width: int, height: int, parameters: Sequence[float]) -> NerfFrame:
    """Return a COLMAP camera as the intrinsic keys of a frame entry."""
    named_parameters = dict(zip(_get_parameter_names(model_name), parameters, strict=True))
    return {"camera_model": model_name, "w": width, "h": height, **named_parameters}


def _read_struct(file: BinaryIO, struct_format: str) -> tuple[Any, ...]:
    """Read and unpack little-endian values."""
    layout = struct.Struct("<" + struct_format)
    return layout.unpack(file.read(layout.size))


def _read_null_terminated_string(file: BinaryIO) -> str:
    """Read a UTF-8 string and its terminating zero byte."""
    content = bytearray()
    while True:
        (byte,) = _read_struct(file, "B")
        if byte == 0:
            return content.decode()
        content.append(byte)


def _read_binary_cameras(path: Path) -> dict[int, NerfFrame]:
    """Read `cameras.bin` as intrinsics by camera ID."""
    intrinsics_by_id = {}
    with path.open("rb") as file:
        (camera_count,) = _read_struct(file, "Q")
        for _ in range(camera_count):
            camera_id, model_id, width, height = _read_struct(file, "IiQQ")
            model_name = _MODEL_NAMES_BY_ID.get(model_id, str(model_id))
            parameters = _read_struct(file, "d" * len(_get_parameter_names(model_name)))
            intrinsics_by_id[camera_id] = _make_intrinsics(model_name, width, height, parameters)
    return intrinsics_by_id


def _read_binary_images(path: Path) -> list[_ColmapImage]:
    """Read `images.bin`, skipping the feature points."""
    images = []
    with path.open("rb") as file:
        (image_count,) = _read_struct(file, "Q")
        for _ in range(image_count):
            _image_id, *pose, camera_id = _read_struct(file, "I7dI")
            name = _read_null_terminated_string(file)
            (point_count,) = _read_struct(file, "Q")
            file.seek(_POINT_2D_BYTES * point_count, os.SEEK_CUR)
            images.append(_ColmapImage(name=name, camera_id=camera_id, pose=pose))
    return images


def _read_data_lines(path: Path) -> list[str]:
    """Return the stripped lines of a text file, without blank lines and comments."""
    with open_text(path) as file:
        lines = [line.strip() for line in file]
    return [line for line in lines if line and not line.startswith("#")]


def _read_text_cameras(path: Path) -> dict[int, NerfFrame]:
    """Read `cameras.txt` as intrinsics by camera ID."""
    intrinsics_by_id = {}
    for line in _read_data_lines(path):
        camera_id, model_name, width, height, *parameter_texts = line.split()
        parameters = [float(text) for text in parameter_texts]
        intrinsics_by_id[int(camera_id)] = _make_intrinsics(model_name, int(width), int(height), parameters)
    return intrinsics_by_id


def _is_feature_point_line(line: str) -> bool:
    """Return whether a line of `images.txt` consists only of triples of numbers."""
    return len(line.split()) % 3 == 0 and not line.strip("0123456789.-+eE \t")


def _read_text_images(path: Path) -> list[_ColmapImage]:
    """Read `images.txt`, whose lines are IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID and NAME."""
    images = []
    for line in _read_data_lines(path):
        # COLMAP follows each image with a line of feature points, but other programs omit that line.
        if _is_feature_point_line(line):
            continue
        fields = line.split(maxsplit=9)
        pose = [float(text) for text in fields[1:8]]
        images.append(_ColmapImage(name=fields[9], camera_id=int(fields[8]), pose=pose))
    return images


def is_colmap_model(directory: Path) -> bool:
    """Return whether `directory` contains the camera file of a COLMAP sparse model."""
    return (directory / "cameras.bin").exists() or (directory / "cameras.txt").exists()


def read_colmap_model(directory: Path) -> list[NerfFrame]:
    """Read a sparse model as `transforms.json` frame entries, sorted by image name. The binary format has priority."""
    if (directory / "cameras.bin").exists():
        intrinsics_by_id = _read_binary_cameras(directory / "cameras.bin")
        images = _read_binary_images(directory / "images.bin")
    else:
        intrinsics_by_id = _read_text_cameras(directory / "cameras.txt")
        images = _read_text_images(directory / "images.txt")
    return [
        {
            **intrinsics_by_id[image.camera_id],
            "file_path": f"images/{image.name}",
            "transform_matrix": image.get_camera_to_world(),
        }
        for image in sorted(images, key=lambda image: image.name)
    ]
