"""Reads the Object File Format (OFF), including its variants with vertex normals (NOFF) and colors (COFF)."""

import re

import numpy as np

from gensec_models.clouds.attributes import extract_colors, make_color_columns
from gensec_models.clouds.formats.checks import UnreadableFileError, check_not_truncated, check_point_limit
from gensec_models.clouds.formats.meshes import Geometry, build_geometry

_COMMENT = re.compile(rb"#.*")
_HEADER = re.compile(rb"\s*(?P<variant>\w*)OFF\s*(?P<vertex_count>\d+)\s+(?P<face_count>\d+).*")
"""The counts may follow the keyword without a line break."""


def load_off_geometry(content: bytes) -> Geometry:
    """Parse the bytes of an OFF file.

    Raises:
        UnreadableFileError: The header is missing, or the file is truncated or exceeds the point limit.
    """
    content = _COMMENT.sub(b"", content)
    header = _HEADER.match(content)
    if not header:
        raise UnreadableFileError(
            "does not start with the keyword OFF and the vertex and face counts; check its extension"
        )
    vertex_count = int(header["vertex_count"])
    face_count = int(header["face_count"])
    check_point_limit(vertex_count)
    rows = [row for row in map(bytes.split, content[header.end() :].splitlines()) if row]
    check_not_truncated(len(rows), vertex_count)

    # A face's row is its number of corners, their vertex indices, and optional values that are ignored.
    polygons = []
    complete_face_count = 0
    for row in rows[vertex_count : vertex_count + face_count]:
        corner_count = int(row[0])
        polygon = np.array(row[1 : 1 + corner_count], int)
        polygons.append(polygon)
        if len(polygon) == corner_count:
            complete_face_count += 1
    check_not_truncated(complete_face_count, face_count, "faces")

    # A vertex's row is its coordinates, then an optional normal, then an optional color.
    color_offset = 6 if b"N" in header["variant"] else 3
    value_count = color_offset + 3 if b"C" in header["variant"] else 3
    vertex_values = np.array([row[:value_count] for row in rows[:vertex_count]], float)
    vertex_colors = extract_colors(make_color_columns(vertex_values[:, color_offset:]))
    return build_geometry(vertices=vertex_values[:, :3], polygons=polygons, vertex_colors=vertex_colors)
