"""The frame entries of a NeRF `transforms.json` file, to which all supported pose formats are converted.

A frame's keys are those of instant-ngp and nerfstudio:

- `file_path` and optionally `mask_path`: the photo and its mask.
- `transform_matrix`: the camera-to-world matrix, in the OpenGL convention.
- `w`, `h`: the image size in pixels that the intrinsics refer to.
- `fl_x` or `camera_angle_x`, `fl_y`, `cx`, `cy`: the focal lengths or field of view, and the principal point.
- `camera_model`, `is_fisheye`, `k1` to `k6`, `p1`, `p2`: the lens distortion.
"""

from pathlib import Path
from typing import Any

import numpy as np

from gensec_models.images.camera import Camera

NerfFrame = dict[str, Any]
"""One frame entry, merged with the file's top-level keys."""

PosedPhoto = tuple[Path, NerfFrame]
"""The path of a photo, which may not exist, and its frame entry."""


def parse_frame_camera(frame: NerfFrame, photo_size: tuple[int, int]) -> Camera:
    """Return the pinhole camera of a frame entry, ignoring lens distortion.

    Args:
        frame: The frame entry.
        photo_size: The photo's width and height, used if the entry states no image size.

    Raises:
        ValueError: If the camera is panoramic or mirrored, or its pose or focal length is invalid.
        KeyError: If a required key is missing.
    """
    if frame.get("camera_model") == "EQUIRECTANGULAR":
        raise ValueError("camera_model=EQUIRECTANGULAR is not supported; use perspective or fisheye photos")
    width = round(frame.get("w", photo_size[0]))
    height = round(frame.get("h", photo_size[1]))
    focal_x = frame.get("fl_x") or width / 2 / np.tan(frame["camera_angle_x"] / 2)
    if not focal_x > 0:
        raise ValueError(f"the focal length is {focal_x} pixels; fl_x or camera_angle_x must be positive")
    camera_to_world = np.asarray_chkfinite(frame["transform_matrix"], float)[:3]
    determinant = np.linalg.det(camera_to_world[:, :3])
    if determinant <= 0:
        raise ValueError(f"transform_matrix is mirrored or singular: its rotation has determinant {determinant:.3g}")
    # Some exporters leave a scale in the rotation. Dropping the singular values gives the nearest pure rotation.
    left_vectors, _, right_vectors = np.linalg.svd(camera_to_world[:, :3])
    return Camera(
        position=camera_to_world[:, 3],
        axes=left_vectors @ right_vectors,
        focal=np.array([focal_x, frame.get("fl_y", focal_x)]),
        principal=np.array([frame.get("cx", width / 2), frame.get("cy", height / 2)], float),
        size=(width, height),
    )
