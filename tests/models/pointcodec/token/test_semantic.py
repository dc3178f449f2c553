"""The optional inputs of the token design's semantic encoder."""

import pytest
import torch

from gensec_models.pointcodec.weights import load_weights


@pytest.fixture(scope="module")
def encoder():
    return load_weights("default").model.semantic_encoder.requires_grad_(False)


@pytest.fixture(scope="module")
def points(normalized_chair):
    return torch.tensor(normalized_chair)[None]


def test_keypoint_padding_does_not_change_feature(encoder, points):
    assert torch.equal(encoder(points, keypoints=torch.tensor([[-1, -1]])), encoder(points))


def test_keypoints_change_feature(encoder, points):
    assert not torch.allclose(encoder(points, keypoints=torch.tensor([[5, 9]])), encoder(points))


def test_masked_patches_change_feature(encoder, points):
    is_masked = torch.arange(encoder.sizes.patches)[None] < 8
    assert not torch.allclose(encoder(points, is_masked=is_masked), encoder(points))
