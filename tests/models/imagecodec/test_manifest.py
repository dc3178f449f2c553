from math import ceil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gensec_models.imagecodec.manifest import MASK_SPANS, Manifest
from gensec_models.images.camera import Camera
from gensec_models.images.geometry import ImageGeometry


@st.composite
def generate_manifests(draw):
    width = draw(st.integers(16, 300))
    height = draw(st.integers(16, 300))
    world_offset = draw(st.floats(-6e6, 6e6))
    seed = draw(st.integers(0, 99))
    rng = np.random.default_rng(seed)
    camera = Camera(
        position=world_offset + rng.normal(size=3),
        axes=Rotation.random(random_state=seed).as_matrix(),
        focal=rng.uniform(20, 900, 2),
        principal=rng.uniform(20, 900, 2),
        size=(width, height),
    )
    span = MASK_SPANS[seed % 3]
    return Manifest(
        geometry=ImageGeometry(size=(width, height), camera=camera),
        span=span,
        levels=rng.integers(10, size=(ceil(height / 16 / span), ceil(width / 16 / span))),
        quantized_stds=tuple(rng.integers(-20, 9, 25)),
        quantized_rms=seed - 50,
        snr_db=3,
    )


@given(generate_manifests())
def test_round_trip_preserves_size_mask_and_scales_exactly(expected: Manifest):
    actual = Manifest.from_bytes(expected.to_bytes())
    assert actual.geometry.size == expected.geometry.size
    assert actual.get_block_levels().tolist() == expected.get_block_levels().tolist()
    assert actual.quantized_stds == expected.quantized_stds
    assert actual.quantized_rms == expected.quantized_rms
    assert actual.snr_db == expected.snr_db


@given(generate_manifests())
def test_round_trip_preserves_the_camera_within_its_quantization(manifest: Manifest):
    expected = manifest.geometry.camera
    actual = Manifest.from_bytes(manifest.to_bytes()).geometry.camera
    assert actual.position == pytest.approx(expected.position, abs=1e-4)
    assert actual.axes == pytest.approx(expected.axes, abs=2e-4)
    assert actual.focal == pytest.approx(expected.focal, abs=0.04)
    assert actual.principal == pytest.approx(expected.principal, abs=0.04)
