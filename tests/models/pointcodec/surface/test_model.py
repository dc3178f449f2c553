"""The surface model within the point codec: rotation, symbol fitting, refinement and surface decoding."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gensec.link.air import SymbolAir
from gensec.link.link_adaptation import select_tx_parameters
from gensec.phy.channel import ChannelSettings
from gensec.phy.config import FORMAT_2
from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.base.errors import InputError
from gensec_models.base.medium import SAMPLES_DIRECTORY, Tile
from gensec_models.clouds.files import read_points, write_ply
from gensec_models.clouds.metrics import compute_distance_metrics, compute_nearest_distances
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.sources import load_source, load_sources
from gensec_models.pointcodec.codec import PointCodec
from support import CHAIR_PATH, HORSE_PATH


def rotate_source(source, rotation):
    return replace(source, item=source.item @ rotation, original=source.original @ rotation)


def compute_mean_cd(evaluator: CodecEvaluator, rate=256, snr_db=10):
    """Return the mean Chamfer distance over an AWGN channel, against all points of each source file."""
    results = evaluator.evaluate_awgn(rate, snr_db)
    pairs = zip(evaluator.sources, results, strict=True)
    return np.mean([compute_distance_metrics(source.original, result.received).cd for source, result in pairs])


def test_surface_samples_for_encoder_exclude_outliers():
    write_ply(Path("outlier.ply"), np.concatenate([read_points(HORSE_PATH), [(500, 500, 500)]]))
    source = load_source(Path("outlier.ply"))
    preprocessed = Clouds().preprocess_item(source)
    assert len(source.original) == 2049
    assert len(preprocessed.surface_points) == 1024
    assert compute_nearest_distances(preprocessed.surface_points, preprocessed.item)[0].max() < 0.2


@pytest.mark.slow
def test_fitter_decoder_and_refiner_each_reduce_cd():
    sources = load_sources([])[1:5]
    base_codec = PointCodec(points=4096, surface="off")
    surface_codec = PointCodec(points=4096)
    refining_codec = PointCodec(points=4096, refine=6)
    evaluators = [
        CodecEvaluator(base_codec, sources, decoder_codec=base_codec),
        CodecEvaluator(surface_codec, sources, decoder_codec=base_codec),
        CodecEvaluator(surface_codec, sources, decoder_codec=surface_codec),
        CodecEvaluator(refining_codec, sources, decoder_codec=surface_codec),
    ]
    mean_cds = np.array([compute_mean_cd(evaluator) for evaluator in evaluators])
    assert (mean_cds[1:] < 0.97 * mean_cds[:-1]).all(), mean_cds


def test_dense_output_points_are_not_clustered():
    (result,) = CodecEvaluator(PointCodec(points=16_384), [load_source(HORSE_PATH)]).evaluate_awgn(1024, 20)
    cd_between_output_halves = compute_distance_metrics(result.received[1::2], result.received[::2]).cd
    cd_between_source_halves = compute_distance_metrics(*np.split(read_points(HORSE_PATH), 2)).cd
    assert cd_between_output_halves > 0.08 * cd_between_source_halves


@pytest.fixture(scope="module", params=[None, Tile(2, 3)], ids=["whole", "tile"])
def upright_sources(request):
    return [replace(load_source(SAMPLES_DIRECTORY / name), tile=request.param) for name in ("guitar.ply", "truck.ply")]


@pytest.fixture(scope="module")
def oblique_sources(upright_sources, oblique_rotation):
    return [rotate_source(source, oblique_rotation) for source in upright_sources]


@pytest.fixture(scope="module")
def oblique_cd(codec, oblique_sources):
    return compute_mean_cd(CodecEvaluator(codec, oblique_sources), rate=32)


def test_rotation_reduces_cd_of_oblique_objects(codec, oblique_cd, oblique_sources):
    non_rotating_evaluator = CodecEvaluator(codec, oblique_sources, has_header=False)
    assert oblique_cd < 0.9 * compute_mean_cd(non_rotating_evaluator, rate=32)


def test_oblique_objects_are_coded_nearly_as_well_as_upright_objects(codec, oblique_cd, upright_sources):
    assert oblique_cd < 1.15 * compute_mean_cd(CodecEvaluator(codec, upright_sources), rate=32)


def test_rotation_in_header_preserves_tile_index(codec, oblique_sources):
    tile = oblique_sources[0].tile
    expected_index = None if tile is None else tile.tile_index
    assert CodecEvaluator(codec, oblique_sources).evaluate_awgn(64, 10)[0].record.tile == expected_index


def test_object_is_sent_unrotated_when_link_has_no_header(codec, oblique_rotation):
    evaluator = CodecEvaluator(codec, [rotate_source(load_source(CHAIR_PATH), oblique_rotation)])
    tx_parameters = select_tx_parameters(15, FORMAT_2)
    assert evaluator.encode_source(0, 512, tx_parameters).headerless is not None
    simulator = SymbolAir(ChannelSettings(), header=False)
    ((result, _),) = evaluator.evaluate_frames(512, simulator, [(15, tx_parameters)], 0)
    assert result.record.status == "unverified"
    assert result.record.metrics["cd"] < 5e-3


def test_surface_model_of_another_base_model_is_rejected():
    with pytest.raises(InputError, match="trained on other base weights"):
        PointCodec(model="completion", surface="surface")


def test_refinement_without_surface_model_is_rejected():
    with pytest.raises(InputError, match="needs a surface model"):
        PointCodec(model="pooled", refine=1)
