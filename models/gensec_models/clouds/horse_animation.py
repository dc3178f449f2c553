"""Deforms the bundled scan of a horse into a trot, as sample input for live streams.

The horse stands along z, with y up. The constants affect only its appearance. Positions in them are fractions of the
bounding box, and amplitudes are fractions of the horse's height.
"""

import numpy as np

from gensec_models.clouds.attributes import make_color_columns
from gensec_models.clouds.point_cloud import PointCloud
from gensec_models.clouds.point_cloud_data import PointCloudData

GAIT_FRAME_COUNT = 20
"""The number of frames in one gait cycle."""

_LEG_TOP = 0.45
_LEFT_RIGHT_BOUNDARY = 0.5
_FRONT_REAR_BOUNDARY = 0.45
_NECK_START = 0.65

_LEG_SWING_AMPLITUDE = 0.13
_BODY_BOUNCE_AMPLITUDE = 0.015
_HEAD_NOD_AMPLITUDE = 0.3

# The slopes of the tanh functions that blend between legs that swing in opposite directions.
_LEFT_RIGHT_SHARPNESS = 12
_FRONT_REAR_SHARPNESS = 8

_BEND_EXPONENT = 1.5
"""The displacement of a leg or the neck grows with this power of the distance from the body."""


def animate_horse(horse: PointCloud, frame_index: int) -> PointCloudData:
    """Return one frame of the trot: diagonally opposite legs swing together, the body bounces and the head nods."""
    points = horse.points.copy()
    phase = 2 * np.pi * frame_index / GAIT_FRAME_COUNT
    extents = np.ptp(points, axis=0)
    height = extents[1]
    lateral, vertical, longitudinal = ((points - points.min(axis=0)) / extents).T

    leg_weights = np.clip(1 - vertical / _LEG_TOP, 0, 1) ** _BEND_EXPONENT
    left_right_signs = np.tanh(_LEFT_RIGHT_SHARPNESS * (lateral - _LEFT_RIGHT_BOUNDARY))
    front_rear_signs = np.tanh(_FRONT_REAR_SHARPNESS * (longitudinal - _FRONT_REAR_BOUNDARY))
    swing_directions = left_right_signs * front_rear_signs
    points[:, 2] += _LEG_SWING_AMPLITUDE * height * leg_weights * swing_directions * np.sin(phase)

    neck_weights = np.clip(longitudinal - _NECK_START, 0, 1) ** _BEND_EXPONENT
    bounce = _BODY_BOUNCE_AMPLITUDE * np.cos(2 * phase)
    nod = _HEAD_NOD_AMPLITUDE * neck_weights * np.sin(phase)
    points[:, 1] += height * (bounce + nod)

    color_columns = {} if horse.colors is None else make_color_columns(horse.colors)
    return PointCloudData(points=points, read_columns=lambda: color_columns)
