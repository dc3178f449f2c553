"""Samples points on the surface of meshes, with the colors of their vertices, faces, materials and textures."""

from typing import Any

import numpy as np
import trimesh
from PIL import Image

from gensec_models.base.arrays import FloatArray, IntArray, NumericArray
from gensec_models.clouds.attributes import make_color_columns
from gensec_models.clouds.formats.meshes import Geometry
from gensec_models.clouds.point_cloud import MAX_COLOR_VALUE, round_colors
from gensec_models.clouds.point_cloud_data import Columns, PointCloudData

_DEFAULT_GRAY_VALUE = 180
"""The color of a mesh without colors, in a file whose other meshes have them."""
_PLACEHOLDER_TEXTURE_SIZE = (2, 2)
"""trimesh substitutes an image of this size for a texture that is absent."""


def _apply_srgb_transfer(linear_values: NumericArray) -> FloatArray:
    """Apply the sRGB transfer function of IEC 61966-2-1 to linear values from 0 to 1."""
    return np.where(
        linear_values < 0.0031308, 12.92 * linear_values, 1.055 * linear_values.clip(0) ** (1 / 2.4) - 0.055
    )


def _convert_to_srgb(colors: NumericArray, is_linear: bool) -> NumericArray:
    """Drop the alpha channel of colors on the scale 0 to 255, and convert them to sRGB if they are linear."""
    rgb = colors[..., :3]
    return MAX_COLOR_VALUE * _apply_srgb_transfer(rgb / MAX_COLOR_VALUE) if is_linear else rgb


def _interpolate_vertex_values(
    mesh: trimesh.Trimesh, face_indices: IntArray, points: FloatArray, vertex_values: NumericArray
) -> FloatArray:
    """Interpolate values of shape (vertex_count, channel_count) barycentrically at points on the given faces."""
    triangles = mesh.triangles[face_indices]
    weights = trimesh.triangles.points_to_barycentric(triangles, points)  # type: ignore[no-untyped-call]
    weights = np.nan_to_num(weights, nan=1 / 3)  # A degenerate triangle gives NaN.
    corner_values = np.asarray(vertex_values)[mesh.faces[face_indices]]
    values: FloatArray = np.einsum("nc,ncv->nv", weights, corner_values)
    return values


def _sample_texture(texture: Image.Image, uv: FloatArray) -> IntArray:
    """Return the RGB texel at each of `uv` (point_count, 2). The texture repeats, and v = 0 is its bottom edge."""
    texels = np.asarray(texture.convert("RGB"))
    u, v = (uv % 1).T
    row_indices = ((1 - v) * texture.height).astype(int).clip(0, texture.height - 1)
    column_indices = (u * texture.width).astype(int).clip(0, texture.width - 1)
    colors: IntArray = texels[row_indices, column_indices]
    return colors


def _compute_material_colors(
    mesh: trimesh.Trimesh, face_indices: IntArray, points: FloatArray, is_linear: bool
) -> NumericArray | None:
    """Multiply a material's base color, vertex colors and texture. Without any of them, return its diffuse color."""
    visual: Any = mesh.visual  # Its material's attributes depend on the file format.
    material = visual.material
    base_color = getattr(material, "baseColorFactor", None)
    vertex_colors = visual.vertex_attributes.get("color")
    texture = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)

    multiplier: NumericArray = np.ones(3)
    if base_color is not None:
        multiplier = _convert_to_srgb(base_color, is_linear) / MAX_COLOR_VALUE
    if vertex_colors is not None:
        point_colors = _interpolate_vertex_values(
            mesh, face_indices, points, trimesh.visual.color.to_rgba(vertex_colors)
        )
        multiplier = multiplier * _convert_to_srgb(point_colors, is_linear) / MAX_COLOR_VALUE

    if texture and visual.uv is not None and texture.size != _PLACEHOLDER_TEXTURE_SIZE:
        uv = _interpolate_vertex_values(mesh, face_indices, points, visual.uv[:, :2])
        return multiplier * _sample_texture(texture, uv)
    if base_color is not None or vertex_colors is not None:
        return MAX_COLOR_VALUE * multiplier
    # `Kd` is the diffuse color in an OBJ material file. Without it, trimesh reports a default.
    has_diffuse_color = "kd" in getattr(material, "kwargs", ())
    return material.diffuse[:3] if has_diffuse_color else None


def _compute_point_colors(
    mesh: trimesh.Trimesh, face_indices: IntArray, points: FloatArray, is_linear: bool
) -> NumericArray | None:
    """Return the sRGB colors from 0 to 255 at points on the given faces, or None if the mesh has no colors."""
    visual: Any = mesh.visual  # Its attributes depend on its `kind`.
    if visual.kind == "vertex":
        return _convert_to_srgb(_interpolate_vertex_values(mesh, face_indices, points, visual.vertex_colors), is_linear)
    if visual.kind == "face":
        return _convert_to_srgb(visual.face_colors[face_indices], is_linear)
    if visual.kind == "texture":
        return _compute_material_colors(mesh, face_indices, points, is_linear)
    return None


def _compute_color_columns(
    meshes: list[trimesh.Trimesh], face_indices: IntArray, points: FloatArray, is_linear: bool
) -> Columns:
    """Color the samples of several meshes. `face_indices` count through the faces of all meshes in order."""
    face_offsets = np.cumsum([0, *(len(mesh.faces) for mesh in meshes)])
    point_order = np.argsort(face_indices)
    point_offsets = face_indices[point_order].searchsorted(face_offsets)
    colors = np.full((len(points), 3), _DEFAULT_GRAY_VALUE, np.uint8)
    has_colors = False
    for mesh_index, mesh in enumerate(meshes):
        point_indices = point_order[point_offsets[mesh_index] : point_offsets[mesh_index + 1]]
        if not len(point_indices):
            continue
        mesh_face_indices = face_indices[point_indices] - face_offsets[mesh_index]
        mesh_colors = _compute_point_colors(mesh, mesh_face_indices, points[point_indices], is_linear)
        if mesh_colors is not None:
            colors[point_indices] = round_colors(mesh_colors)
            has_colors = True
    return make_color_columns(colors) if has_colors else {}


def sample_surface(meshes: list[trimesh.Trimesh], sample_count: int, has_linear_colors: bool) -> PointCloudData:
    """Sample points uniformly by area from the union of meshes, with a fixed seed.

    Args:
        meshes: One or more meshes in common coordinates.
        sample_count: The number of points.
        has_linear_colors: Whether all colors except textures are linear and not sRGB, as in glTF.

    Returns:
        The samples, whose colors are computed on demand. If the total area is zero, the meshes' vertices.
    """
    bare_meshes = [trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes]
    combined_mesh: Any = trimesh.util.concatenate(bare_meshes)
    if not combined_mesh.area > 0:  # The area may be NaN.
        return PointCloudData(points=np.asarray(combined_mesh.vertices))
    points, face_indices = trimesh.sample.sample_surface(combined_mesh, sample_count, seed=0)[:2]
    return PointCloudData(
        points=np.asarray(points),
        read_columns=lambda: _compute_color_columns(meshes, face_indices, points, has_linear_colors),
        is_mesh=True,
    )


def concatenate_vertices(geometries: list[Geometry]) -> PointCloudData:
    """Join the vertices of a file without faces. The result has colors only if every vertex has one."""

    def read_color_columns() -> Columns:
        colors = [np.asarray(getattr(geometry, "colors", ())) for geometry in geometries]
        color_counts = [len(geometry_colors) for geometry_colors in colors]
        vertex_counts = [len(geometry.vertices) for geometry in geometries]
        if not geometries or color_counts != vertex_counts:
            return {}
        return make_color_columns(np.concatenate(colors))

    points = np.concatenate([np.empty((0, 3)), *(geometry.vertices for geometry in geometries)])
    return PointCloudData(points=points, read_columns=read_color_columns)
