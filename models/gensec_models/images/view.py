"""A view: a named image of a scene, with its camera."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from hashlib import sha256

import numpy as np

from gensec_models.base.arrays import FloatArray
from gensec_models.images.camera import Camera


@dataclass(frozen=True)
class View:
    """One image of a scene and the camera that took it.

    Attributes:
        name: Identifies the view within its scene; usually the photo's file name.
        pixels: RGBA from 0 to 1 with premultiplied alpha, shape (height, width, 4).
        camera: The pose and intrinsics, for the size of `pixels`.
    """

    name: str
    pixels: FloatArray
    camera: Camera


def hash_views(views: Sequence[View]) -> str:
    """Return the hexadecimal SHA-256 digest of the views' pixels and cameras. Names are not included."""
    digest = sha256()
    for view in views:
        for values in (view.pixels, *astuple(view.camera)):
            digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()
