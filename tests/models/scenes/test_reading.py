"""Reading scenes in the layouts that COLMAP, LLFF, nerfstudio and manual editing produce."""

import json
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from PIL import ExifTags
from scipy.spatial.transform import Rotation

from gensec_models.base.errors import InputError
from gensec_models.images.files import write_png
from gensec_models.scenes.bounds import estimate_region
from gensec_models.scenes.reading import Scene, read_scene
from support import SPHERE_CENTERS, make_camera_ring, require_reference_data

PHOTO_COUNT = 6
RED_STEP = 40
"""Photo n has the red value n * RED_STEP, which identifies it after reading."""
EXIF_ROTATED_180 = 3
EXIF_ROTATED_90 = 6


def write_transforms(cameras):
    """Write a file with a byte order mark, Windows paths without suffixes, and one extra photo that does not exist."""
    frames = []
    for index, camera in enumerate([*cameras, cameras[0]]):
        matrix = [*np.column_stack([camera.axes, camera.position]).tolist(), [0, 0, 0, 1]]
        frames.append({"file_path": f".\\images\\{index}", "transform_matrix": matrix})
    transforms = {"camera_angle_x": 2 * np.arctan(0.5 / 1.8), "w": 128, "h": 128, "frames": frames}
    Path("transforms.json").write_text(json.dumps(transforms), "utf-8-sig")


def update_frames(encoding="utf-8", **values_by_key):
    """Set keys in the frames of transforms.json, from one list of values per key, and drop the extra photo."""
    transforms = json.loads(Path("transforms.json").read_bytes())
    del transforms["frames"][PHOTO_COUNT:]
    for key, values in values_by_key.items():
        for frame, value in zip(transforms["frames"], values, strict=True):
            frame[key] = value
    Path("transforms.json").write_text(json.dumps(transforms), encoding)


def write_llff(cameras):
    rows = []
    for camera in cameras:
        right, up, backward = camera.axes.T
        pose = np.column_stack([-up, right, backward, camera.position, [128, 128, 1.8 * 128]])
        rows.append([*pose.ravel(), 2, 4])
    np.save("poses_bounds.npy", rows)


def get_colmap_pose(camera):
    world_to_camera = (camera.axes * [1, -1, -1]).T
    quaternion_wxyz = np.roll(Rotation.from_matrix(world_to_camera).as_quat(), 1)
    return [*quaternion_wxyz, *(-world_to_camera @ camera.position)]


def write_colmap_text(cameras):
    Path("cameras.txt").write_text("# a comment\n7 SIMPLE_PINHOLE 128 128 230.4 64 64\n", newline="\r\n")
    text = "# a comment\n"
    for index, camera in enumerate(cameras):
        pose_text = " ".join(map(str, get_colmap_pose(camera)))
        text += f"{index} {pose_text} 7 {index}.JPG\n\n"
    Path("images.txt").write_text(text, newline="\r\n")


def write_colmap_binary(cameras):
    model_directory = Path("sparse/0")
    model_directory.mkdir(parents=True)
    (model_directory / "cameras.bin").write_bytes(struct.pack("<QIiQQ4d", 1, 7, 1, 128, 128, 230.4, 230.4, 64, 64))
    one_feature_point = struct.pack("<Q2dq", 1, 3, 4, -1)
    content = struct.pack("<Q", len(cameras))
    for index, camera in enumerate(cameras):
        content += struct.pack("<I7dI", index, *get_colmap_pose(camera), 7)
        content += f"{index}.png\0".encode() + one_feature_point
    (model_directory / "images.bin").write_bytes(content)


def count_photos(scene: Scene):
    return len(scene.views), len(scene.held_out), scene.missing_photo_count


@pytest.fixture
def cameras():
    """Write photos at a quarter of the size that the pose files state, and return their cameras."""
    Path("images_4").mkdir()
    for index in range(PHOTO_COUNT):
        PIL.Image.new("RGB", (32, 32), (RED_STEP * index, 0, 0)).save(f"images_4/{index}.png")
    return make_camera_ring(PHOTO_COUNT)


@pytest.mark.parametrize(
    ("write_poses", "missing_count"),
    [(write_transforms, 1), (write_llff, 0), (write_colmap_text, 0), (write_colmap_binary, 0)],
)
def test_every_pose_format_gives_the_same_cameras_for_downscaled_photos(cameras, write_poses, missing_count):
    write_poses(cameras)
    scene = read_scene(Path(), 256)
    assert count_photos(scene) == (5, 1, missing_count)
    points = SPHERE_CENTERS + 0.3
    for view in scene.views + scene.held_out:
        expected_camera = cameras[round(view.pixels[0, 0, 0] * 255 / RED_STEP)]
        assert view.camera.project(points)[0] == pytest.approx(expected_camera.project(points)[0])


def test_lens_distortion_is_removed():
    camera = make_camera_ring(6, 96)[0]
    k1 = 2.0
    p1 = 0.02
    expected_pixel = camera.project(np.array([[0.6, 0.5, 0]]))[0][0]
    x, y = (expected_pixel - camera.principal) / camera.focal
    squared_radius = x * x + y * y
    radial_factor = 1 + k1 * squared_radius
    distorted = np.array([x * radial_factor + 2 * p1 * x * y, y * radial_factor + p1 * (squared_radius + 2 * y * y)])
    assert np.linalg.norm(distorted * camera.focal + camera.principal - expected_pixel) > 2

    coordinates = camera.get_normalized_coordinates()
    spot = np.exp(-np.square((coordinates - distorted) * camera.focal).sum(axis=2) / 4)
    write_png(Path("spot.png"), np.dstack([spot, spot, spot, np.ones_like(spot)]))
    frame = {"file_path": "spot.png", "transform_matrix": np.column_stack([camera.axes, camera.position]).tolist()}
    Path("poses.json").write_text(json.dumps({"fl_x": camera.focal[0], "k1": k1, "p1": p1, "frames": [frame] * 4}))

    brightness = read_scene(Path("poses.json"), 96).views[0].pixels[..., :1]
    centroid = (brightness * coordinates).sum(axis=(0, 1)) / brightness.sum()
    assert centroid * camera.focal + camera.principal == pytest.approx(expected_pixel, abs=0.2)


@pytest.mark.usefixtures("cameras")
def test_scene_without_poses_is_rejected_with_the_colmap_command():
    with pytest.raises(InputError, match=r"no camera poses.*colmap automatic_reconstructor"):
        read_scene(Path(), 64)


def test_llff_file_with_fewer_poses_than_photos_is_rejected(cameras):
    write_llff(cameras[:5])
    with pytest.raises(InputError, match="has 5 poses, but there are 6 photos"):
        read_scene(Path(), 64)


def test_cropped_photo_is_rejected(cameras):
    write_transforms(cameras)
    PIL.Image.new("RGB", (32, 20)).save("images_4/2.png")
    with pytest.raises(InputError, match=r"2\.png: is 32 x 20.*not cropped"):
        read_scene(Path(), 64)


def test_transforms_file_has_priority_over_llff_file(cameras):
    write_llff(cameras[:5])
    write_transforms(cameras)
    assert count_photos(read_scene(Path(), 64)) == (5, 1, 1)


@pytest.fixture(scope="module", params=["fox", "fern", "lego"])
def reference_scene(request):
    return request.param, read_scene(require_reference_data(f"scenes/{request.param}"), 32)


def test_reference_scene_has_the_expected_photo_counts(reference_scene):
    name, scene = reference_scene
    assert count_photos(scene) == {"fox": (44, 6, 17), "fern": (18, 2, 0), "lego": (100, 10, 0)}[name]


def test_region_of_reference_scene_is_visible_to_its_cameras(reference_scene):
    scene: Scene = reference_scene[1]
    center = estimate_region(scene.views, scene.depth).center
    assert np.mean([view.camera.is_in_frustum(center[None]) for view in scene.views]) > 0.9


def test_largest_colmap_model_is_used(cameras):
    write_colmap_binary(cameras[:4])
    write_colmap_text(cameras)
    Path("sparse/1").mkdir()
    # The larger model is as edited by hand in Notepad: in UTF-16, and without the lines of feature points.
    for file_name in ("cameras.txt", "images.txt"):
        Path("sparse/1", file_name).write_text(Path(file_name).read_text().replace("\n\n", "\n"), "utf-16")
    scene = read_scene(Path(), 64)
    assert len(scene.views + scene.held_out) == 6
    assert scene.notes == ["using the largest COLMAP model, sparse/1, with 6 photos; sparse/0 has 4"]


@pytest.mark.parametrize(("llff_pose_count", "expected_depth"), [(6, pytest.approx(8 / 3)), (5, None)])
def test_llff_depth_is_used_only_if_its_poses_match_the_colmap_model(cameras, llff_pose_count, expected_depth):
    write_colmap_binary(cameras)
    write_llff(cameras[:llff_pose_count])
    scene = read_scene(Path(), 64)
    assert len(scene.views + scene.held_out) == 6
    assert scene.depth == expected_depth


def test_photos_in_per_camera_subdirectories_are_found_and_get_unique_names(cameras):
    write_transforms(cameras)
    relative_paths = [f"{index % 2}/shot{index // 2}.png" for index in range(PHOTO_COUNT)]
    for index, relative_path in enumerate(relative_paths):
        new_path = Path("images_4", relative_path)
        new_path.parent.mkdir(exist_ok=True)
        Path(f"images_4/{index}.png").rename(new_path)
    update_frames("utf-16", file_path=[f"images/{relative_path}" for relative_path in relative_paths])
    scene = read_scene(Path(), 64)
    assert len({view.name for view in scene.views + scene.held_out}) == PHOTO_COUNT


@pytest.mark.parametrize(
    ("first_frame_size", "expected_corner_value"), [((24, 32), 0), ((32, 24), 1)], ids=["rotated", "as_stored"]
)
def test_photo_rotated_by_90_degrees_decides_the_exif_convention(cameras, first_frame_size, expected_corner_value):
    write_transforms(cameras)
    stored_pixels = np.zeros((24, 32), np.uint8)
    stored_pixels[:8, :8] = 255
    for index in range(PHOTO_COUNT):
        exif = PIL.Image.Exif()
        exif[ExifTags.Base.Orientation] = EXIF_ROTATED_90 if index == 0 else EXIF_ROTATED_180
        PIL.Image.fromarray(stored_pixels).save(f"images_4/{index}.png", exif=exif)
    first_width, first_height = first_frame_size
    update_frames(w=[first_width] + [32] * 5, h=[first_height] + [24] * 5)
    corner_values = [view.pixels[0, 0, 0] for view in read_scene(Path(), 64).views]
    assert corner_values == [expected_corner_value] * 5


def read_scene_with_mask(cameras, mask) -> Scene:
    write_transforms(cameras)
    PIL.Image.fromarray(mask).save("mask.png")
    update_frames(mask_path=["mask.png"] * PHOTO_COUNT)
    return read_scene(Path(), 64)


def test_masks_that_outline_an_object_become_the_alpha_channel(cameras):
    scene = read_scene_with_mask(cameras, np.pad(np.ones((16, 16), bool), 8))
    assert scene.views[0].pixels[..., 3].mean() == 0.25
    assert "not used" not in scene.notes[0]


def test_masks_that_only_exclude_an_occluder_are_ignored(cameras):
    scene = read_scene_with_mask(cameras, ~np.pad(np.ones((16, 16), bool), 8))
    assert scene.views[0].pixels[..., 3].mean() == 1
    assert "not used" in scene.notes[0]
