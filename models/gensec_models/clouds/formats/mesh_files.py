"""Reads the formats that can contain either a mesh or only vertices: PLY, OFF, OBJ, STL, glTF and GLB."""

from codecs import BOM_UTF8
from pathlib import Path

from gensec_models.clouds.formats.checks import check_not_truncated, read_file_start
from gensec_models.clouds.formats.gltf import preprocess_gltf
from gensec_models.clouds.formats.mesh_sampling import concatenate_vertices, sample_surface
from gensec_models.clouds.formats.meshes import Geometry, SidecarResolver, is_mesh, load_geometries
from gensec_models.clouds.formats.off import load_off_geometry
from gensec_models.clouds.formats.ply import load_ply_geometries, read_element_counts, read_simple_ply_cloud
from gensec_models.clouds.formats.polygons import triangulate_obj
from gensec_models.clouds.point_cloud_data import PointCloudData

_GLTF_FILE_TYPES = ("glb", "gltf")

# A binary STL file is an 80-byte comment, a 4-byte face count, and a fixed-size record for each face.
_STL_COMMENT_BYTES = 80
_STL_HEADER_BYTES = 84
_STL_FACE_BYTES = 50
_STL_KEYWORD_SEARCH_BYTES = 1024
"""An STL file counts as ASCII if the keyword `facet` occurs within this many bytes of its start."""


def _read_content(path: Path) -> bytes:
    """Return all bytes of a file, without a UTF-8 byte order mark."""
    return path.read_bytes().removeprefix(BOM_UTF8)


def _read_text_as_utf8(path: Path) -> bytes:
    """Return a text file's bytes with invalid UTF-8 replaced. Names and comments may be in any encoding."""
    return _read_content(path).decode(errors="replace").encode()


def _read_stl_content(path: Path) -> bytes:
    """Return the bytes of an ASCII STL file, or those of a binary one after checking that it has all its faces."""
    file_start = read_file_start(path)
    if b"facet" in file_start[:_STL_KEYWORD_SEARCH_BYTES]:
        return _read_text_as_utf8(path)
    if len(file_start) >= _STL_HEADER_BYTES:
        declared_face_count = int.from_bytes(file_start[_STL_COMMENT_BYTES:_STL_HEADER_BYTES], "little")
        face_count = (path.stat().st_size - _STL_HEADER_BYTES) // _STL_FACE_BYTES
        check_not_truncated(face_count, declared_face_count, "faces")
    return _read_content(path)


def _load_file(path: Path, file_type: str, resolver: SidecarResolver, load_materials: bool) -> list[Geometry]:
    """Load all meshes and point sets of a file."""
    material_resolver = resolver if load_materials else None
    if file_type == "ply":
        element_counts = read_element_counts(path)
        return load_ply_geometries(_read_content(path), element_counts, material_resolver)
    if file_type == "off":
        return [load_off_geometry(_read_content(path))]
    if file_type in _GLTF_FILE_TYPES:
        content, file_type = preprocess_gltf(_read_content(path), resolver.read_required_file)
    elif file_type == "obj":
        content = triangulate_obj(_read_text_as_utf8(path))
    else:
        content = _read_stl_content(path)
    return load_geometries(content, file_type, material_resolver)


def read_mesh_file(path: Path, sample_count: int, load_materials: bool) -> PointCloudData:
    """Sample the surface of a file's meshes, or return its vertices if it has no faces.

    Args:
        path: A `.ply`, `.off`, `.obj`, `.stl`, `.gltf` or `.glb` file.
        sample_count: The number of points to sample from the surface.
        load_materials: Whether to load materials and textures. If not, the columns lack their colors.

    Returns:
        The points, with a note that names any material or texture files that are missing.
    """
    file_type = path.suffix[1:].lower()
    if file_type == "ply":
        simple_cloud = read_simple_ply_cloud(path)
        if simple_cloud is not None:
            return simple_cloud

    resolver = SidecarResolver(path)
    geometries = _load_file(path, file_type, resolver, load_materials)
    meshes = [geometry for geometry in geometries if is_mesh(geometry)]
    if meshes:
        data = sample_surface(meshes, sample_count, has_linear_colors=file_type in _GLTF_FILE_TYPES)
    else:
        data = concatenate_vertices(geometries)
    if resolver.missing_names:
        missing_names = ", ".join(resolver.missing_names)
        return data.with_note(f"colors are incomplete; copy {missing_names} to the directory of the mesh")
    return data
