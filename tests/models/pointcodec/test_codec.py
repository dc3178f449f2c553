"""The four stages of the point codec, with the shipped weights."""

import numpy as np
import pytest
import safetensors.torch
import torch

from gensec_models.base.errors import InputError
from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_models.clouds.files import read_points
from gensec_models.clouds.metrics import compare
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.pose import Pose
from gensec_models.nn.samplers import Sampling
from gensec_models.pointcodec.codec import PointCodec
from support import HORSE_PATH


def encode_and_decode(codec, points, snr_db=20, rate=1024, reliability=0.99):
    """Return the received feature of normalized `points`, without channel noise."""
    symbols = codec.encode(codec.extract(points), snr_db, rate)
    return codec.decode(symbols, np.full(rate, reliability))


@pytest.mark.parametrize("rate", POINT_CODEC_RATES)
def test_encode_returns_rate_symbols_of_unit_power(codec, normalized_chair, rate):
    symbols = codec.encode(codec.extract(normalized_chair), 5, rate)
    assert symbols.shape == (rate,)
    assert np.mean(symbols**2) == pytest.approx(1, abs=1e-5)


def test_symbols_do_not_depend_on_point_order(codec, normalized_chair, rng):
    points = normalized_chair + rng.normal(0, 1e-4, normalized_chair.shape)  # Breaks ties between coordinates.
    expected = codec.encode(codec.extract(points), 10, 1024)
    actual = codec.encode(codec.extract(rng.permutation(points)), 10, 1024)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_fully_erased_frame_decodes_to_finite_points(codec):
    assert np.isfinite(codec.generate(codec.decode(np.zeros(64), np.zeros(64)))).all()


@pytest.mark.parametrize(("codec_fixture", "max_cd"), [("codec", 3e-3), ("pooled_codec", 25e-3)])
@pytest.mark.parametrize(
    "sampling",
    [Sampling(), Sampling(sampler="ddim", steps=8, points=5000), Sampling(sampler="ddpm", steps=16, points=2048)],
    ids=lambda sampling: sampling.sampler,
)
def test_sampler_reconstructs_object_with_requested_point_count(
    request, codec_fixture, max_cd, sampling, normalized_chair
):
    codec = request.getfixturevalue(codec_fixture)
    points = codec.generate(encode_and_decode(codec, normalized_chair), sampling)
    assert len(np.unique(points, axis=0)) == sampling.points
    assert Clouds().metrics(normalized_chair, points)["cd"] < max_cd


@pytest.mark.parametrize("codec_fixture", ["codec", "pooled_codec"])
def test_generate_can_return_fewer_than_1024_points(request, codec_fixture, normalized_chair):
    codec = request.getfixturevalue(codec_fixture)
    assert codec.generate(encode_and_decode(codec, normalized_chair), Sampling(points=100)).shape == (100, 3)


def test_only_completion_model_completes_partial_scan(codec):
    whole_object = read_points(HORSE_PATH)
    partial_scan = whole_object[whole_object[:, 2] < np.median(whole_object[:, 2])][:1024]
    pose = Pose.of(partial_scan)

    def reconstruct_scan(model):
        return pose.restore(model.generate(encode_and_decode(model, pose.normalise(partial_scan))))

    def compute_cd(reference, reconstruction):
        return compare(reference, reconstruction, emd=False).cd

    default_output = reconstruct_scan(codec)
    completion_output = reconstruct_scan(PointCodec("completion", "cpu"))
    assert compute_cd(partial_scan, default_output) < compute_cd(partial_scan, completion_output)
    assert compute_cd(whole_object[:1024], completion_output) < compute_cd(whole_object[:1024], default_output)


@pytest.mark.parametrize("file_name", ["pickle.pt", "other.safetensors", "missing"])
def test_file_without_point_codec_weights_is_rejected(file_name):
    torch.save({"a": torch.ones(1)}, "pickle.pt")
    safetensors.torch.save_file({"a": torch.ones(1)}, "other.safetensors")
    with pytest.raises(InputError, match=file_name):
        PointCodec(file_name, "cpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model_name", ["default", "pooled"])
def test_cuda_output_matches_cpu_output(model_name, normalized_chair):
    def reconstruct_chair(device):
        codec = PointCodec(model_name, device)
        return codec.generate(encode_and_decode(codec, normalized_chair, snr_db=10, rate=512, reliability=0.9))

    assert compare(reconstruct_chair("cpu"), reconstruct_chair("cuda")).cd < 1e-4
