import numpy as np
import pytest

from gensec_models.clouds.files import read_scan
from gensec_models.clouds.scan import as_scan
from gensec_models.clouds.scan_metrics import compare_scans, compute_psnr_peak
from support import require_reference_data

PLANE = np.indices((200, 200, 1)).reshape(3, -1).T.astype(float)

# Both source points are equally near to the one received point. The peak is 3, so the squared diagonal is 27.
TIED_SOURCE = as_scan(np.array([[0.0, 0, 0], [2, 0, 0]]), np.array([[100] * 3, [140] * 3]))
TIED_RECEIVED = as_scan(np.array([[1.0, 0, 1]]), np.array([120] * 3))

BOX_CORNERS = np.array([[10.0, 0, 0], [700, 5, 5]])


def test_metrics_of_a_translated_plane_with_one_outlier_match_their_definitions():
    received_points = np.vstack([PLANE + np.array([0.3, 0, 0.4]), [[100, 100, 5]]])
    source = as_scan(PLANE, np.array([100, 100, 100]))
    received = as_scan(received_points, np.array([100, 110, 100]))
    point_to_point_mse = (0.5**2 * 40_000 + 5**2) / 40_001
    point_to_plane_mse = (0.4**2 * 40_000 + 5**2) / 40_001
    assert compare_scans(source, received) == pytest.approx(
        {
            "d1_db": 10 * np.log10(3 * 255**2 / point_to_point_mse),
            "d2_db": 10 * np.log10(3 * 255**2 / point_to_plane_mse),
            "y_db": 20 * np.log10(255 / 7.152),
            "max_error": 5,
            "max_stray": 5,
            "rms_error": point_to_point_mse**0.5,
            "peak": 255,
        }
    )


def test_max_error_includes_missing_regions():
    assert compare_scans(PLANE, PLANE[:20_000])["max_error"] == 100


def test_tied_neighbors_have_equal_weight_as_in_pc_error():
    scores = compare_scans(TIED_SOURCE, TIED_RECEIVED, normals=np.array([[0, 0, 1], [1, 0, 0]]))
    assert scores["d2_db"] == pytest.approx(10 * np.log10(27))
    assert scores["y_db"] == pytest.approx(20 * np.log10(255 / 20))


def test_received_normal_is_the_unnormalized_mean_of_the_source_normals():
    # Along the mean normal (0.707, 0, 0), each source point has a squared error of 0.5. The received point has none.
    normals = np.array([[1, 0, -1], [1, 0, 1]]) / 2**0.5
    assert compare_scans(TIED_SOURCE, TIED_RECEIVED, normals=normals)["d2_db"] == pytest.approx(10 * np.log10(27 / 0.5))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "expected_db"), [("drill", (51.17, 56.24, 26.05)), ("office", (51.88, 58.71, 26.79))])
def test_metrics_match_pc_error(name, expected_db):
    """The expected values are from pc_error 0.14.2, with the source's normals from `normals_of`."""
    source = read_scan(require_reference_data("scans/bench") / f"{name}.ply")
    coarse_voxels, first_indices = np.unique((source["points"] + 1) // 2, axis=0, return_index=True)
    scores = compare_scans(source, as_scan(2 * coarse_voxels, source["colours"][first_indices]))
    assert (scores["d1_db"], scores["d2_db"], scores["y_db"]) == pytest.approx(expected_db, abs=0.02)


def test_peak_of_a_voxelized_cloud_is_the_largest_grid_coordinate():
    assert compute_psnr_peak(BOX_CORNERS) == 1023


@pytest.mark.parametrize(
    "points", [BOX_CORNERS + 0.5, BOX_CORNERS + 1e6, -BOX_CORNERS], ids=["fractional", "distant", "negative"]
)
def test_peak_of_any_other_cloud_is_its_longest_side(points):
    assert compute_psnr_peak(points) == 690
