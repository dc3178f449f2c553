import json
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh

from cloud_support import write_file
from gensec_models.base.errors import InputError
from gensec_models.clouds.files import read_points

BOX_EXTENTS = (2, 4, 6)
INT16_COMPONENT_TYPE = 5122


def write_glb(document, buffer):
    document = {"asset": {"version": "2.0"}, "buffers": [{"byteLength": len(buffer)}], **document}
    json_bytes = json.dumps(document).encode()
    json_bytes += b" " * (-len(json_bytes) % 4)
    chunks = struct.pack("<I4s", len(json_bytes), b"JSON") + json_bytes
    chunks += struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    return write_file("model.glb", struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)


@pytest.fixture
def gltf_with_external_buffers():
    for name, content in trimesh.creation.box(BOX_EXTENTS).export(file_type="gltf").items():
        write_file(name, content)
    return Path("model.gltf")


def test_normalized_integer_positions_are_scaled():
    accessor = {"bufferView": 0, "componentType": INT16_COMPONENT_TYPE, "count": 3, "type": "VEC3", "normalized": True}
    document = {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [2, 2, 2]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [accessor],
        "bufferViews": [{"buffer": 0, "byteLength": 24, "byteStride": 8}],
    }
    positions = (-32767 * np.eye(3, 4)).astype("<i2")
    assert read_points(write_glb(document, positions.tobytes())).sum(axis=1) == pytest.approx(-2)


def test_scene_transforms_are_applied():
    scene = trimesh.Scene()
    translation = trimesh.transformations.translation_matrix([100, 0, 0])
    scene.add_geometry(trimesh.creation.box(BOX_EXTENTS), transform=translation)
    points = read_points(write_file("translated.glb", scene.export(file_type="glb")))
    assert points[:, 0].mean() == pytest.approx(100, abs=0.1)


def test_external_buffers_are_read(gltf_with_external_buffers):
    assert np.ptp(read_points(gltf_with_external_buffers), axis=0) == pytest.approx(BOX_EXTENTS)


def test_missing_buffer_is_named(gltf_with_external_buffers):
    buffer_path = next(Path().glob("*.bin"))
    buffer_path.unlink()
    with pytest.raises(InputError, match=f"refers to the file {buffer_path}"):
        read_points(gltf_with_external_buffers)


@pytest.mark.parametrize(
    ("extension", "compression"), [("KHR_draco_mesh_compression", "Draco"), ("EXT_meshopt_compression", "meshopt")]
)
def test_unavailable_decompressor_is_named(monkeypatch, extension, compression):
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    with pytest.raises(InputError, match=f"is compressed with {compression}"):
        read_points(write_glb({"extensionsRequired": [extension]}, b""))
