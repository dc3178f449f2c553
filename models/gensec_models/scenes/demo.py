"""The demo scene: three bundled objects on a checkered floor, rendered as posed photos. The y axis points up."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import cKDTree

from gensec_models.base.arrays import FloatArray
from gensec_models.base.atomic import write_atomic
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import normalize_to_unit_ball
from gensec_models.images.camera import Camera
from gensec_models.images.files import write_png
from gensec_models.images.image import composite_on_white
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.region import Region
from gensec_models.scenes.rendering import render_field

_IMAGE_SIZE = 128
DEMO_PROMPT_POINT = (_IMAGE_SIZE / 2, _IMAGE_SIZE / 2)
"""Pixel coordinates of a point on the teddy bear in the first photo."""


class _DemoObject(NamedTuple):
    """A bundled point cloud with its size, its position (x, z) on the floor, and its RGB color."""

    name: str
    radius: float
    floor_position: tuple[float, float]
    color: tuple[float, float, float]


_OBJECTS = (
    _DemoObject(name="teddy", radius=0.5, floor_position=(0.0, 0.0), color=(0.75, 0.45, 0.2)),
    _DemoObject(name="truck", radius=0.3, floor_position=(0.6, -0.25), color=(0.8, 0.15, 0.15)),
    _DemoObject(name="chair", radius=0.25, floor_position=(-0.6, -0.25), color=(0.2, 0.4, 0.8)),
)

# Geometry, in a scene that fills the unit ball.
_GRID_RESOLUTION = 112
_FLOOR_Y = -0.35
_FLOOR_RECESS = 0.01
"""The floor slab's center lies this far below `_FLOOR_Y`."""
_SURFACE_THICKNESS = 0.028
"""Space within this distance of an object's points or of the floor's center plane is solid."""
_DENSITY_SLOPE = 600
"""Raw density per unit of depth below the surface."""
_DISTANCE_NEIGHBOR_COUNT = 3
_NORMAL_NEIGHBOR_COUNT = 12
"""The numbers of nearest points from which a vertex's distance to an object and its normal are estimated."""

# Appearance.
_AMBIENT_BRIGHTNESS = 0.75
_DIFFUSE_BRIGHTNESS = 0.35
_LIGHT_DIRECTION = (0.3, 0.8, 0.5)
_NORMAL_LENGTH_OFFSET = 0.01
"""Weakens the shading where the estimated normal is too short to be reliable."""
_TEXTURE_AMPLITUDE = 0.12
_TEXTURE_RAD_PER_UNIT = 23
_TILES_PER_UNIT = 5
_LIGHT_TILE_COLOR = (0.75, 0.8, 0.7)
_DARK_TILE_COLOR = (0.35, 0.5, 0.4)
_COLOR_LOGIT_EPSILON = 0.02
"""Colors are clamped this far from 0 and 1, so that their logits are finite."""

# The cameras lie on a spiral that rises around the scene.
_PHOTO_COUNT = 48
_CAMERA_DISTANCE = 2.4
_MIN_ELEVATION_RAD = 0.25
_ELEVATION_RANGE_RAD = 0.8
_FOCAL_LENGTH_PIXELS = 1.7 * _IMAGE_SIZE


def _load_object_points() -> tuple[FloatArray, FloatArray]:
    """Return the points (N, 3) of all objects, standing on the floor, and their colors (N, 3)."""
    points_by_object = []
    colors_by_object = []
    for demo_object in _OBJECTS:
        points = demo_object.radius * normalize_to_unit_ball(read_points(SAMPLES_DIRECTORY / f"{demo_object.name}.ply"))
        x, z = demo_object.floor_position
        points_by_object.append(points + np.array([x, _FLOOR_Y - points[:, 1].min(), z]))
        colors_by_object.append(np.tile(demo_object.color, (len(points), 1)))
    return np.vstack(points_by_object), np.vstack(colors_by_object)


def _compute_object_brightness(vertices: FloatArray, neighbor_points: FloatArray) -> FloatArray:
    """Return diffuse shading plus a sinusoidal texture for vertices (V, 3) with nearest object points (V, K, 3)."""
    normals = vertices - neighbor_points.mean(axis=1)
    normal_lengths = np.linalg.norm(normals, axis=1) + _NORMAL_LENGTH_OFFSET
    shading = _AMBIENT_BRIGHTNESS + _DIFFUSE_BRIGHTNESS * normals @ np.array(_LIGHT_DIRECTION) / normal_lengths
    texture = _TEXTURE_AMPLITUDE * np.sin(_TEXTURE_RAD_PER_UNIT * vertices).prod(axis=1)
    brightness: FloatArray = shading + texture
    return brightness


def _compute_floor_colors(vertices: FloatArray) -> FloatArray:
    """Return the checkerboard's RGB color below each vertex (V, 3)."""
    tile_coordinates = np.floor(_TILES_PER_UNIT * vertices[:, [0, 2]])
    is_light_tile = tile_coordinates.sum(axis=1, keepdims=True) % 2 == 1
    return np.where(is_light_tile, _LIGHT_TILE_COLOR, _DARK_TILE_COLOR)


def _create_demo_field() -> RadianceField:
    """Build the scene's radiance field directly from the distances to the objects and the floor."""
    region = Region(center=np.zeros(3), radius=1)
    points, point_colors = _load_object_points()
    point_tree = cKDTree(points)

    cell_centers = region.get_cell_centers(_GRID_RESOLUTION)
    max_cell_distance = 2 * _SURFACE_THICKNESS
    cell_distances, _ = point_tree.query(cell_centers, distance_upper_bound=max_cell_distance)
    is_near_floor = np.abs(cell_centers[..., 1] - _FLOOR_Y) < max_cell_distance
    is_inside_region = np.linalg.norm(cell_centers, axis=3) < 1
    occupied = np.isfinite(cell_distances) | (is_near_floor & is_inside_region)
    field = RadianceField(region, torch.from_numpy(occupied))

    vertices = field.vertices.numpy() * field.cell_size - 1
    neighbor_distances, neighbor_indices = point_tree.query(vertices, _NORMAL_NEIGHBOR_COUNT)
    object_distances = neighbor_distances[:, :_DISTANCE_NEIGHBOR_COUNT].mean(axis=1)
    floor_distances = np.abs(vertices[:, 1] - _FLOOR_Y + _FLOOR_RECESS)
    depths_below_surface = _SURFACE_THICKNESS - np.minimum(object_distances, floor_distances)
    field.density[:, 0] = torch.from_numpy(_DENSITY_SLOPE * depths_below_surface)

    brightness = _compute_object_brightness(vertices, points[neighbor_indices])
    object_colors = point_colors[neighbor_indices[:, 0]] * brightness[:, None]
    is_object = object_distances < floor_distances
    colors = np.where(is_object[:, None], object_colors, _compute_floor_colors(vertices))
    field.color[:, :3] = torch.from_numpy(colors).logit(_COLOR_LOGIT_EPSILON)
    return field


def _make_demo_camera(photo_index: int) -> Camera:
    """Return the camera of one photo. Successive azimuths differ by the golden angle, which spreads them evenly."""
    azimuth_rad = photo_index * np.pi * (3 - np.sqrt(5))
    elevation_rad = _MIN_ELEVATION_RAD + _ELEVATION_RANGE_RAD * photo_index / _PHOTO_COUNT
    x = np.sin(azimuth_rad) * np.cos(elevation_rad)
    y = np.sin(elevation_rad)
    z = np.cos(azimuth_rad) * np.cos(elevation_rad)
    return Camera.look_at(
        target=np.zeros(3),
        position=_CAMERA_DISTANCE * np.array([x, y, z]),
        up=np.array([0, 1, 0]),
        focal=_FOCAL_LENGTH_PIXELS,
        image_size=_IMAGE_SIZE,
    )


def write_demo_scene(output_directory: Path) -> int:
    """Render the demo scene to opaque PNG files in `images/`, with their poses in `transforms.json`.

    Returns:
        The number of photos.
    """
    field = _create_demo_field()
    opaque_alpha = np.ones((_IMAGE_SIZE, _IMAGE_SIZE))
    frames = []
    for photo_index in range(_PHOTO_COUNT):
        camera = _make_demo_camera(photo_index)
        rgb = composite_on_white(render_field(field, camera))
        file_path = f"images/{photo_index:02d}.png"
        write_png(output_directory / file_path, np.dstack([rgb, opaque_alpha]))
        camera_to_world = np.column_stack([camera.axes, camera.position]).tolist()
        frames.append({"file_path": file_path, "transform_matrix": [*camera_to_world, [0, 0, 0, 1]]})
    transforms = {"fl_x": _FOCAL_LENGTH_PIXELS, "frames": frames}
    write_atomic(output_directory / "transforms.json", json.dumps(transforms, indent=1).encode())
    return len(frames)
