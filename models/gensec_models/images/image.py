"""The in-memory type of an image, and its conversion to and from the structured array that codecs exchange."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gensec_models.base.arrays import FloatArray, Item
from gensec_models.images.camera import Camera

_CAMERA_FIELDS = [("position", float, 3), ("axes", float, (3, 3)), ("focal", float, 2), ("principal", float, 2)]


@dataclass(frozen=True, eq=False)
class Image:
    """An RGBA image, optionally with the camera that took it.

    Attributes:
        pixels: Values from 0 to 1 with premultiplied alpha, shape (height, width, 4).
        camera: The pose and intrinsics of the view, or None.
    """

    pixels: FloatArray
    camera: Camera | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @classmethod
    def from_array(cls, item: Item) -> Self:
        """Wrap the structured array that `to_array` returns, without copying."""
        pixels = item["pixels"]
        if "axes" not in (item.dtype.names or ()):
            return cls(pixels)
        size = (pixels.shape[1], pixels.shape[0])
        return cls(pixels, Camera(item["position"], item["axes"], item["focal"], item["principal"], size))

    def to_array(self) -> Item:
        """Copy the image into the structured array that codecs and sockets exchange.

        Returns:
            A zero-dimensional record with the field `pixels` (float32). With a camera, it also has the fields
            `position`, `axes`, `focal` and `principal`.
        """
        fields: list[Any] = [("pixels", np.float32, self.pixels.shape)]
        values: list[Any] = [self.pixels]
        if self.camera is not None:
            fields += _CAMERA_FIELDS
            values += [self.camera.position, self.camera.axes, self.camera.focal, self.camera.principal]
        return np.array(tuple(values), fields)


def composite_on_white(pixels: FloatArray) -> FloatArray:
    """Composite premultiplied RGBA pixels (..., 4) over a white background, giving RGB (..., 3) from 0 to 1."""
    rgb: FloatArray = pixels[..., :3] + 1 - pixels[..., 3:]
    return rgb.clip(0, 1)
