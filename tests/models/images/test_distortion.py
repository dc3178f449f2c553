import numpy as np
import pytest

from gensec_models.images.distortion import distort_coordinates

X = 0.8
K4 = 0.35


def distort_x(camera_model):
    return distort_coordinates(np.array([[[X, 0]]]), {"camera_model": camera_model, "k4": K4})[0, 0, 0]


def test_k4_is_a_polynomial_coefficient_in_the_opencv_model_of_nerfstudio():
    assert distort_x("OPENCV") == pytest.approx(X + K4 * X**9)


def test_k4_is_a_denominator_coefficient_in_the_full_opencv_model_of_colmap():
    assert distort_x("FULL_OPENCV") == pytest.approx(X / (1 + K4 * X**2))
