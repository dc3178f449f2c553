import numpy as np

from gensec_models.clouds.scan import as_scan, get_attribute_name, get_points, is_scan

POINTS = np.array([[1.0, 2, 3], [4, 5, 6]])


def test_colors_are_rounded_and_clipped():
    scan = as_scan(POINTS, np.array([[-3, 0.6, 300], [1.4, 254.6, 7]]))
    assert scan["colours"].tolist() == [[0, 1, 255], [1, 255, 7]]


def test_colors_take_precedence_over_intensity():
    scan = as_scan(POINTS, np.ones((2, 3)), np.array([7.0, 8.0]))
    assert scan.dtype.names == ("points", "colours")


def test_points_of_a_scan_are_a_view():
    scan = as_scan(POINTS, intensity=np.array([7.0, 8.0]))
    assert np.array_equal(get_points(scan), POINTS)
    assert np.shares_memory(get_points(scan), scan)


def test_plain_points_are_not_a_scan():
    assert not is_scan(POINTS)
    assert get_points(POINTS) is POINTS
    assert get_attribute_name(POINTS) is None
