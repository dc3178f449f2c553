"""Reads PLY files: simple point clouds directly, triangle meshes with trimesh, and polygon meshes with plyfile."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plyfile

from gensec_models.base.arrays import Item
from gensec_models.clouds.attributes import extract_colors
from gensec_models.clouds.formats.checks import (
    UnreadableFileError,
    check_not_truncated,
    check_point_limit,
    read_file_start,
    seek_past_header,
)
from gensec_models.clouds.formats.meshes import Geometry, SidecarResolver, build_geometry, is_mesh, load_geometries
from gensec_models.clouds.point_cloud_data import Columns, PointCloudData

_AXIS_NAMES = ["x", "y", "z"]
_ELEMENT_DECLARATION = re.compile(rb"(?m)^element (vertex|face) +(\d+)")
_FLOAT_COORDINATE_DECLARATION = re.compile(rb"(?m)^property +float(32)? +(?=[xyz]\s)")
_SIMPLE_CLOUD_HEADER = re.compile(
    rb"ply\s+format (?P<encoding>ascii|binary_(?:big|little)_endian) .*\n"
    rb"(?:(?:comment|obj_info).*\n)*element vertex .*\n"
    rb"(?P<properties>(?:property +\w+ +\S+ *\r?\n)+)(?:element (?s:.*?))?end_header *\r?\n"
)
"""Matches a header whose first element is the vertices, with scalar properties only."""
_DTYPE_BY_PLY_TYPE = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
}
"""NumPy understands the other PLY type names, such as `double` and `float32`, as they are."""


class ElementCounts(NamedTuple):
    """The numbers of vertices and faces that a PLY header declares."""

    vertex_count: int
    face_count: int


def read_element_counts(path: Path) -> ElementCounts:
    """Read the element counts from the header alone.

    Raises:
        UnreadableFileError: The file exceeds the point limit, or contains compressed Gaussian splats.
    """
    file_start = read_file_start(path)
    header = file_start.partition(b"end_header")[0]
    counts = dict(_ELEMENT_DECLARATION.findall(header))
    vertex_count = int(counts.get(b"vertex", 0))
    check_point_limit(vertex_count)
    if b" packed_position" in file_start:
        raise UnreadableFileError(
            "contains compressed Gaussian splats, which are not supported; export it as an uncompressed PLY file"
        )
    return ElementCounts(vertex_count=vertex_count, face_count=int(counts.get(b"face", 0)))


def _read_vertex_properties(
    path: Path, header: re.Match[bytes], record_dtype: np.dtype[np.void], vertex_count: int, names: list[str]
) -> Columns:
    """Read the properties `names` of up to `vertex_count` vertices of a simple cloud."""
    with path.open("rb") as file:
        seek_past_header(file, header.end())
        if header["encoding"] != b"ascii":
            is_big_endian = header["encoding"] == b"binary_big_endian"
            records: Item = np.fromfile(file, record_dtype.newbyteorder(">" if is_big_endian else "<"), vertex_count)
            return {name: records[name] for name in names}
        column_indices = [(record_dtype.names or ()).index(name) for name in names]
        rows = np.loadtxt(file, usecols=column_indices, max_rows=vertex_count, ndmin=2)
    properties = {}
    for name, values in zip(names, rows.T, strict=True):
        # Unsigned attributes keep their type, which determines how colors are scaled and unpacked.
        is_unsigned_attribute = record_dtype[name].kind == "u" and name not in _AXIS_NAMES
        properties[name] = values.astype(record_dtype[name] if is_unsigned_attribute else float)
    return properties


def read_simple_ply_cloud(path: Path) -> PointCloudData | None:
    """Read a PLY file that has no faces and only scalar vertex properties. Return None for any other PLY file.

    Large scans usually have this form, and trimesh would need several times the time and memory for them.
    """
    vertex_count, face_count = read_element_counts(path)
    header = _SIMPLE_CLOUD_HEADER.match(read_file_start(path))
    if not header or not vertex_count or face_count:
        return None
    fields = []
    for declaration in header["properties"].decode("latin-1").splitlines():
        _, ply_type, name = declaration.split()
        fields.append((name, _DTYPE_BY_PLY_TYPE.get(ply_type, ply_type)))
    property_names = [name for name, _ in fields]
    if not set(_AXIS_NAMES) <= set(property_names):
        raise UnreadableFileError("lacks one of the vertex properties x, y and z; export it with those names")
    record_dtype = np.dtype(fields)

    def read_properties(names: list[str]) -> Columns:
        return _read_vertex_properties(path, header, record_dtype, vertex_count, names) if names else {}

    points = np.column_stack(list(read_properties(_AXIS_NAMES).values()))
    check_not_truncated(len(points), vertex_count)
    attribute_names = [name for name in property_names if name not in _AXIS_NAMES]
    return PointCloudData(points=np.asarray(points), read_columns=lambda: read_properties(attribute_names))


def _normalize_header(content: bytes) -> bytes:
    """Drop non-ASCII characters from the header, and declare the coordinates of an ASCII file as doubles."""
    header, terminator, body = content.partition(b"end_header")
    if b"format ascii" in header:  # The text may have more digits than the declared type can hold.
        header = _FLOAT_COORDINATE_DECLARATION.sub(b"property double ", header)
    return header.decode("ascii", "ignore").encode() + terminator + body


def _load_with_plyfile(content: bytes) -> Geometry:
    """Load a mesh whose faces may be concave or may differ in their number of corners."""
    try:
        ply = plyfile.PlyData.read(io.BytesIO(content))
    except plyfile.PlyElementParseError as error:
        if "end-of-file" in error.message:
            element_name = "faces" if error.element.name == "face" else "points"
            check_not_truncated(error.row, error.element.count, element_name)
        raise
    vertex_properties = {name: ply["vertex"][name] for name in ply["vertex"].data.dtype.names}
    face_properties = {name: ply["face"][name] for name in ply["face"].data.dtype.names}
    return build_geometry(
        vertices=np.column_stack([vertex_properties[axis] for axis in _AXIS_NAMES]),
        polygons=list(face_properties.get("vertex_indices", face_properties.get("vertex_index", ()))),
        vertex_colors=extract_colors(vertex_properties),
        polygon_colors=extract_colors(face_properties),
    )


def load_ply_geometries(content: bytes, declared: ElementCounts, resolver: SidecarResolver | None) -> list[Geometry]:
    """Load the mesh or the vertices of any PLY file.

    Args:
        content: The file's bytes.
        declared: The element counts in its header.
        resolver: Finds textures. If None, they are not loaded.

    Raises:
        UnreadableFileError: The file is truncated.
    """
    if len(content) < declared.vertex_count + declared.face_count:  # Each element takes at least one byte.
        raise UnreadableFileError(
            f"is truncated: its {len(content):,} bytes cannot hold the {declared.vertex_count:,} points and "
            f"{declared.face_count:,} faces that its header declares; copy or export it again"
        )
    content = _normalize_header(content)
    # trimesh rejects faces of mixed sizes, and splits polygons without regard to concavity. Its result is used only if
    # it split no face, or if there is a texture, which plyfile cannot load. plyfile also diagnoses truncated files.
    with suppress(ValueError):
        geometries = load_geometries(content, "ply", resolver)
        meshes = [geometry for geometry in geometries if is_mesh(geometry)]
        face_count = sum(len(mesh.faces) for mesh in meshes)
        has_texture = any(getattr(mesh.visual, "kind", None) == "texture" for mesh in meshes)
        if face_count <= declared.face_count or has_texture:
            check_not_truncated(sum(len(geometry.vertices) for geometry in geometries), declared.vertex_count)
            check_not_truncated(face_count, declared.face_count, "faces")
            return geometries
    return [_load_with_plyfile(content)]
