"""Triangulates polygonal faces. A plain triangle fan would cover area outside a concave polygon."""

import re
from collections.abc import Sequence

import mapbox_earcut
import numpy as np

from gensec_models.base.arrays import FloatArray, IntArray

_OBJ_LINE_CONTINUATION = re.compile(rb"\\\r?\n")
_OBJ_VERTEX = re.compile(rb"^[ \t]*v[ \t]+(?P<coordinates>\S+[ \t]+\S+[ \t]+\S+)", re.MULTILINE)
_OBJ_POLYGON = re.compile(rb"^f(?P<corners>(?:[ \t]+[-\d][-\d/]*){4,})[ \t]*(?=#|\r?$)", re.MULTILINE)
"""Matches a face with four or more corners. A corner is a vertex reference, optionally followed by /texture/normal."""


def _clip_ears(outline: FloatArray, normal: FloatArray) -> IntArray:
    """Triangulate one outline (corner_count, 3) by ear clipping, and return corner indices (triangle_count, 3)."""
    dominant_axis = np.abs(normal).argmax()
    outline_2d = np.delete(outline - outline[0], dominant_axis, axis=1)
    ring_ends = np.array([len(outline)], np.uint32)
    corner_indices = mapbox_earcut.triangulate_float64(np.ascontiguousarray(outline_2d), ring_ends)
    triangles: IntArray = corner_indices.reshape(-1, 3).astype(int)
    return triangles


def _triangulate_outlines(outlines: FloatArray) -> tuple[IntArray, IntArray]:
    """Triangulate polygons of equal size: as a fan from the first corner if that is valid, or else by ear clipping.

    Args:
        outlines: Corner coordinates, shape (polygon_count, corner_count, 3).

    Returns:
        Each triangle's polygon index (triangle_count,), and its corner indices in that polygon (triangle_count, 3).
    """
    corner_count = outlines.shape[1]
    diagonals = outlines[:, 1:] - outlines[:, :1]
    fan_normals = np.cross(diagonals[:, :-1], diagonals[:, 1:])
    polygon_normals = fan_normals.sum(axis=1)
    # A fan triangle whose orientation is opposite to the polygon's means that the fan leaves the outline.
    needs_ear_clipping = (np.einsum("ptc,pc->pt", fan_normals, polygon_normals) < 0).any(axis=1)

    fan_polygon_indices = np.flatnonzero(~needs_ear_clipping)
    fan = np.array([(0, corner, corner + 1) for corner in range(1, corner_count - 1)])
    polygon_indices: list[IntArray] = [np.repeat(fan_polygon_indices, len(fan))]
    triangles: list[IntArray] = [np.tile(fan, (len(fan_polygon_indices), 1))]
    for polygon_index in np.flatnonzero(needs_ear_clipping):
        ears = _clip_ears(outlines[polygon_index], polygon_normals[polygon_index])
        polygon_indices.append(np.full(len(ears), polygon_index))
        triangles.append(ears)
    return np.concatenate(polygon_indices), np.concatenate(triangles)


def triangulate_polygons(
    vertices: FloatArray, polygons: Sequence[Sequence[int] | IntArray]
) -> tuple[IntArray, IntArray]:
    """Split polygons into triangles. Polygons with fewer than three corners are dropped.

    Args:
        vertices: Shape (vertex_count, 3).
        polygons: The vertex indices of each polygon. Their lengths may differ.

    Returns:
        The index of each triangle's polygon, shape (triangle_count,); and the indices of its corners in the
        concatenation of all `polygons`, shape (triangle_count, 3).

    Raises:
        ValueError: A vertex index is out of range.
    """
    corner_counts = np.fromiter(map(len, polygons), int, len(polygons))
    corner_offsets = np.cumsum(corner_counts) - corner_counts
    vertex_indices = np.concatenate([np.zeros(0, int), *polygons]).astype(int)
    if vertex_indices.min(initial=0) < 0 or vertex_indices.max(initial=0) >= len(vertices):
        raise ValueError(f"a face refers to a vertex that is not among the file's {len(vertices):,} vertices")

    polygon_index_parts: list[IntArray] = [np.zeros(0, int)]
    corner_index_parts: list[IntArray] = [np.zeros((0, 3), int)]
    for corner_count in np.unique(corner_counts[corner_counts >= 3]):
        group_indices = np.flatnonzero(corner_counts == corner_count)
        group_corner_indices = corner_offsets[group_indices, None] + np.arange(corner_count)
        outlines = np.nan_to_num(vertices[vertex_indices[group_corner_indices]].astype(float))
        indices_in_group, triangles = _triangulate_outlines(outlines)
        polygon_indices = group_indices[indices_in_group]
        polygon_index_parts.append(polygon_indices)
        corner_index_parts.append(corner_offsets[polygon_indices, None] + triangles)
    return np.concatenate(polygon_index_parts), np.concatenate(corner_index_parts)


def _parse_obj_vertex_indices(corners: list[bytes], preceding_vertex_count: int) -> list[int]:
    """Convert a face's references to 0-based indices. OBJ counts from 1, or backward from the face if negative."""
    references = [int(corner.partition(b"/")[0]) for corner in corners]
    return [reference - 1 if reference > 0 else preceding_vertex_count + reference for reference in references]


def triangulate_obj(text: bytes) -> bytes:
    """Rewrite an OBJ file with each polygon as triangles, whose corners keep their texture and normal references."""
    text = _OBJ_LINE_CONTINUATION.sub(b" ", text)
    polygon_matches = list(_OBJ_POLYGON.finditer(text))
    if not polygon_matches:
        return text
    vertex_matches = list(_OBJ_VERTEX.finditer(text))
    coordinate_text = b" ".join(match["coordinates"] for match in vertex_matches)
    vertices = np.array(coordinate_text.split(), float).reshape(-1, 3)
    preceding_vertex_counts = np.searchsorted(
        [match.start() for match in vertex_matches], [match.start() for match in polygon_matches]
    )

    polygons = []
    all_corners: list[bytes] = []
    for match, preceding_vertex_count in zip(polygon_matches, preceding_vertex_counts.tolist(), strict=True):
        corners = match["corners"].split()
        polygons.append(_parse_obj_vertex_indices(corners, preceding_vertex_count))
        all_corners += corners

    polygon_indices, corner_indices = triangulate_polygons(vertices, polygons)
    face_lines_by_polygon: list[list[bytes]] = [[] for _ in polygons]
    for polygon_index, (first, second, third) in zip(polygon_indices.tolist(), corner_indices.tolist(), strict=True):
        face_line = b" ".join((b"f", all_corners[first], all_corners[second], all_corners[third]))
        face_lines_by_polygon[polygon_index].append(face_line)
    replacements = map(b"\n".join, face_lines_by_polygon)
    return _OBJ_POLYGON.sub(lambda _: next(replacements), text)
