"""Creates trimesh geometries from the bytes of a file or from polygons."""

import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
import trimesh

from gensec_models.base.arrays import FloatArray, IntArray, NumericArray
from gensec_models.clouds.formats.checks import UnreadableFileError
from gensec_models.clouds.formats.polygons import triangulate_polygons

Geometry = trimesh.Trimesh | trimesh.PointCloud
"""One part of a file: a triangle mesh, or vertices without faces."""

# Without a handler, trimesh's log would print a traceback for each missing texture.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


class SidecarResolver(trimesh.resolvers.FilePathResolver):
    """Reads the material, texture and buffer files that a mesh file refers to, from the mesh file's directory.

    Attributes:
        missing_names: The names of the requested files that could not be read.
    """

    def __init__(self, mesh_path: Path) -> None:
        """Resolve names relative to the directory of `mesh_path`."""
        super().__init__(str(mesh_path))
        self.missing_names: list[str] = []

    def get(self, name: str) -> bytes:
        """Return the bytes of the file `name`, which may contain Windows path separators. trimesh calls this."""
        try:
            content: bytes = super().get(name.replace("\\", "/"))
        except (OSError, ValueError):
            if name not in self.missing_names:
                self.missing_names.append(name)
            raise
        return content

    def read_required_file(self, name: str) -> bytes:
        """Return the bytes of a file without which the mesh cannot be loaded, or raise UnreadableFileError."""
        try:
            return self.get(name)
        except (OSError, ValueError) as error:
            raise UnreadableFileError(
                f"refers to the file {name}, which cannot be read; copy it to the directory of the mesh"
            ) from error


def is_mesh(geometry: Geometry) -> TypeGuard[trimesh.Trimesh]:
    """Return whether a geometry has at least one face."""
    return isinstance(geometry, trimesh.Trimesh) and len(geometry.faces) > 0


def load_geometries(content: bytes, file_type: str, resolver: SidecarResolver | None) -> list[Geometry]:
    """Load all parts of a file with trimesh, transformed to the coordinates of its scene.

    Args:
        content: The file's bytes.
        file_type: Its extension, without the dot.
        resolver: Finds materials and textures. If None, they are not loaded.
    """
    file = io.BytesIO(content)
    if resolver is None:
        scene = trimesh.load_scene(file, file_type, process=False, resolver={}, skip_materials=True)
    else:
        scene = trimesh.load_scene(file, file_type, process=False, resolver=resolver)
    return cast(list[Geometry], scene.dump())


def build_geometry(
    vertices: FloatArray,
    polygons: Sequence[IntArray],
    vertex_colors: NumericArray | None,
    polygon_colors: NumericArray | None = None,
) -> Geometry:
    """Build a triangle mesh from polygons, or a point set if no polygon has three or more corners.

    Args:
        vertices: Shape (vertex_count, 3).
        polygons: The vertex indices of each polygon.
        vertex_colors: RGB values from 0 to 255, shape (vertex_count, 3), or None.
        polygon_colors: Shape (polygon_count, 3). They are used only if there are no `vertex_colors`.
    """
    polygon_indices, corner_indices = triangulate_polygons(vertices, polygons)
    face_colors = None
    if vertex_colors is not None:
        vertex_colors = np.rint(vertex_colors).astype(np.uint8)
    elif polygon_colors is not None:
        face_colors = np.rint(polygon_colors[polygon_indices]).astype(np.uint8)
    if not len(polygon_indices):
        return trimesh.PointCloud(vertices, vertex_colors)  # type: ignore[no-untyped-call]
    faces = np.concatenate(polygons).astype(int)[corner_indices]
    return trimesh.Trimesh(vertices, faces, vertex_colors=vertex_colors, face_colors=face_colors, process=False)
