"""The file of a keypoint store."""

import pytest

from gensec_models.base.errors import InputError
from gensec_models.keypoints.store import KeypointStore
from support import CHAIR_PATH


def test_load_rejects_file_of_another_type():
    with pytest.raises(InputError, match="not a keypoint store"):
        KeypointStore.load(CHAIR_PATH)
