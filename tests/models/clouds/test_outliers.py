import numpy as np
import pytest

from gensec_models.clouds.scan import get_points
from gensec_models.clouds.scan_modality import Scans
from gensec_tools.codec_names import open_codec
from support import make_bumpy_sphere

RNG = np.random.default_rng(0)
BALL = make_bumpy_sphere(20, 9000) / 20
UTM_OFFSET = np.array([5e5, 4e6, 100])


def make_tripod_scan():
    """Return level ground as seen from 1.5 m at equal angular steps, so that the outer rings are distant and sparse."""
    azimuths, depressions = np.meshgrid(np.radians(np.arange(0, 360, 3)), np.radians(np.arange(0.5, 60, 0.5)))
    directions = np.stack([np.cos(azimuths), np.sin(azimuths), -np.tan(depressions)], axis=-1).reshape(-1, 3)
    return directions * 1.5 / np.tan(depressions).reshape(-1, 1)


VALID_POINTS_AND_OUTLIERS = {
    "mast": (np.vstack([BALL, np.outer(np.linspace(1, 12, 100), [0, 0, 1])]), []),
    "second object": (np.vstack([BALL, BALL[:40] + np.array([30, 0, 0])]), []),
    "tripod": (make_tripod_scan(), []),
    "two isolated points": (BALL, [[500, 0, 0], [0, -90, 9]]),
    "many isolated points": (BALL, RNG.choice([-1, 1], (60, 3)) * RNG.uniform(20, 900, (60, 3))),
    "sentinel value": (BALL, np.full((400, 3), -9999)),
    "zeros in a survey": (BALL + UTM_OFFSET, np.zeros((300, 3))),
    "majority of zeros": (BALL[:1500] / 10 + [0, 0, 0.9], np.zeros((3300, 3))),
    "NaN": (BALL, np.full((7, 3), np.nan)),
}


@pytest.fixture(scope="module", params=["default", "dense"])
def cloud_codec(request):
    return open_codec(request.param)


@pytest.mark.parametrize("case", VALID_POINTS_AND_OUTLIERS)
def test_only_outliers_are_dropped(case, cloud_codec, rng):
    valid_points, outliers = VALID_POINTS_AND_OUTLIERS[case]
    np.save("scan.npy", rng.permutation(np.vstack([valid_points, *outliers])))

    (source,) = cloud_codec.read_sources(["scan.npy"])

    assert source.outliers_dropped == len(outliers)
    kept_points = get_points(source.item)
    tolerance = 0.03 * np.ptp(valid_points, axis=0).max()
    assert kept_points.min(axis=0) == pytest.approx(valid_points.min(axis=0), abs=tolerance)
    assert kept_points.max(axis=0) == pytest.approx(valid_points.max(axis=0), abs=tolerance)


@pytest.mark.parametrize(("zero_count", "offset", "dropped_count"), [(1, -50, 0), (5, -50, 5), (1, 5e6, 1)])
def test_points_at_the_origin_are_dropped_if_repeated_or_distant(zero_count, offset, dropped_count, rng):
    points = rng.integers(1, 999, (40, 3)) / 8 + offset
    np.save("scan.npy", np.vstack([points, np.zeros((zero_count, 3))]))
    (source,) = Scans().read_sources(["scan.npy"])
    assert source.outliers_dropped == dropped_count
    assert len(source.item) == len(points) + zero_count - dropped_count
