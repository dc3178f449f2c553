from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from cloud_support import write_file
from gensec_models.clouds.files import read_scan
from gensec_models.clouds.scan_modality import Scans

SQUARE_VERTICES = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
SQUARE_FACES = [[0, 1, 2], [0, 2, 3]]
QUADRANT_COLORS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [90, 90, 90]]], np.uint8)
TEXTURE = QUADRANT_COLORS.repeat(4, axis=0).repeat(4, axis=1)


def export_textured_square(name):
    material = trimesh.visual.material.SimpleMaterial(Image.fromarray(TEXTURE), diffuse=[255] * 4)
    visual = trimesh.visual.TextureVisuals(SQUARE_VERTICES[:, :2], material)
    trimesh.Trimesh(SQUARE_VERTICES, SQUARE_FACES, visual=visual, process=False).export(name)


@pytest.mark.parametrize("name", ["square.obj", "square.glb"])
def test_texture_has_its_origin_at_the_bottom_left(name):
    export_textured_square(name)
    scan = read_scan(Path(name))
    u, v, _ = scan["points"].T
    assert np.array_equal(scan["colours"], TEXTURE[(8 - 8 * v).astype(int), (8 * u).astype(int)])


def test_missing_texture_is_named_in_the_note():
    export_textured_square("square.obj")
    texture_path = next(Path().glob("*.png"))
    texture_path.unlink()
    (source,) = Scans().read_sources(["square.obj"])
    assert texture_path.name in source.note


@pytest.mark.parametrize("name", ["square.ply", "square.obj"])
def test_vertex_colors_are_interpolated(name):
    trimesh.Trimesh(SQUARE_VERTICES, SQUARE_FACES, vertex_colors=(200 * SQUARE_VERTICES).astype("u1")).export(name)
    scan = read_scan(Path(name))
    assert np.abs(scan["colours"] - 200 * scan["points"]).max() <= 1


def test_each_part_has_the_color_of_its_material():
    write_file("parts.mtl", "newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    vertex_lines = "".join(f"v {x} {y} {z}\n" for z in (0, 1) for x, y in ((0, 0), (1, 0), (0, 1)))
    path = write_file("parts.obj", f"mtllib parts.mtl\n{vertex_lines}usemtl red\nf 1 2 3\nusemtl blue\nf 4 5 6\n")
    scan = read_scan(path)
    is_upper_part = scan["points"][:, 2:] > 0.5
    assert np.array_equal(scan["colours"], np.where(is_upper_part, [0, 0, 255], [255, 0, 0]))
