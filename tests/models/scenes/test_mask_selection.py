import numpy as np
import pytest

from gensec_models.scenes.mask_selection import propose_masks_for_clicks


def make_square_mask(start, stop):
    mask = np.zeros((100, 100), bool)
    mask[start:stop, start:stop] = True
    return mask


EYE = make_square_mask(30, 36)
HEAD = make_square_mask(20, 70)
HEAD_WITH_PEDESTAL = make_square_mask(20, 78)
TABLE = make_square_mask(5, 100)


def segment_smallest_part(points):
    """Imitate a segmenter that gives the highest score to the smallest part under the first point."""
    column, row = points[0].astype(int)
    if EYE[row, column]:
        predicted_ious = [0.98, 0.1, 0.1, 0.05]
    elif HEAD[row, column]:
        predicted_ious = [0, 0.95, 0.9, 0.1]
    else:
        predicted_ious = [0, 0, 0, 0.99]
    return np.array([EYE, HEAD, HEAD_WITH_PEDESTAL, TABLE]), np.array(predicted_ious)


@pytest.mark.parametrize("clicks", [[[33, 33]], [[50, 50], [60, 25]]], ids=["on_eye", "on_head"])
def test_whole_object_is_ranked_before_its_support(clicks):
    choices = propose_masks_for_clicks(segment_smallest_part, np.array(clicks, float))
    assert np.array_equal(choices[0], HEAD)
    assert np.array_equal(choices[1], TABLE)
