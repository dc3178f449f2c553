"""Sample points, and writers of point cloud files, for the tests of the readers."""

import struct
from pathlib import Path

import numpy as np

SMALL_CLOUD = np.random.default_rng(0).normal(size=(40, 3)).round(3)
TABLE_POINTS = (np.random.default_rng(0).normal(size=(40, 3)) * 3 + [100, 200, 30]).round(3)
LIDAR_POINTS = np.random.default_rng(0).uniform([-12, -8, -1.7], [12, 8, 1.2], (1200, 3)).astype("f4")
U_OUTLINE = [(0, 0, 0), (4, 0, 0), (4, 4, 0), (3, 4, 0), (3, 1, 0), (1, 1, 0), (1, 4, 0), (0, 4, 0)]
"""A concave polygon with an area of 10."""

XYZ_ROW = "{x}|{y}|{z}"
"""A row template, in which | stands for the separator."""


def write_file(name, content):
    """Write text or bytes, and return the path."""
    path = Path(name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def format_rows(separator=" ", decimal_mark=".", template=XYZ_ROW):
    """Return SMALL_CLOUD as lines of text."""
    lines = [template.format(x=f"{x:.3f}", y=f"{y:.3f}", z=f"{z:.3f}") for x, y, z in SMALL_CLOUD]
    return "\n".join(lines).replace(".", decimal_mark).replace("|", separator) + "\n"


def write_table(header, template=XYZ_ROW, separator=",", footer=""):
    """Write TABLE_POINTS to table.csv. The template may also contain a row {number} and a {time}."""
    rows = [
        template.format(x=x, y=y, z=z, number=number, time=number / 8)
        for number, (x, y, z) in enumerate(TABLE_POINTS, start=1)
    ]
    lines = [line for line in (header, *rows, footer) if line]
    return write_file("table.csv", "\n".join(lines).replace("|", separator) + "\n")


def format_ply_header(encoding, point_count=40, properties=("double x", "double y", "double z"), face_count=None):
    """Return a PLY header. It declares a face element only if `face_count` is given."""
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {point_count}"]
    lines += [f"property {declaration}" for declaration in properties]
    if face_count is not None:
        lines += [f"element face {face_count}", "property list uchar int vertex_indices"]
    return "\n".join(lines) + "\nend_header\n"


def format_pcd_header(version=".7", point_count=40, encoding="ascii"):
    """Return the header of a PCD file with float64 coordinates."""
    fields = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1"
    counts = f"WIDTH {point_count}\nHEIGHT 1\nPOINTS {point_count}"
    return f"# .PCD\nVERSION {version}\n{fields}\n{counts}\nDATA {encoding}\n"


def _format_obj(vertex_lines, faces, first_reference, newline):
    """Return an OBJ file in which the first vertex has the number `first_reference`."""
    lines = [f"v {line}" for line in vertex_lines]
    lines += ["f " + " ".join(str(first_reference + index) for index in face) for face in faces]
    return newline.join(lines)


def write_polygon_mesh(name, vertices, faces):
    """Write polygons as mesh.off, mesh.obj, negative_indices.obj, ascii_mesh.ply or binary_mesh.ply."""
    vertex_lines = [" ".join(f"{value:.4f}" for value in vertex) for vertex in vertices]
    face_lines = [" ".join(map(str, [len(face), *face])) for face in faces]
    text_body = "\n".join(vertex_lines + face_lines)
    binary_body = np.float32(vertices).tobytes()
    binary_body += b"".join(struct.pack(f"<B{len(face)}i", len(face), *face) for face in faces)
    ply_elements = {
        "point_count": len(vertices),
        "properties": ("float x", "float y", "float z"),
        "face_count": len(faces),
    }
    content_by_name = {
        "mesh.off": f"OFF\n{len(vertices)} {len(faces)} 0\n{text_body}",
        "mesh.obj": _format_obj(vertex_lines, faces, first_reference=1, newline="\n"),
        "negative_indices.obj": _format_obj(vertex_lines, faces, first_reference=-len(vertices), newline="\r\n"),
        "ascii_mesh.ply": format_ply_header("ascii", **ply_elements) + text_body,
        "binary_mesh.ply": format_ply_header("binary_little_endian", **ply_elements).encode() + binary_body,
    }
    return write_file(name, content_by_name[name])
