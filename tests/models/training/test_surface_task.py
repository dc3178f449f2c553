import pytest

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec_models.pointcodec.codec import PointCodec
from gensec_models.pointcodec.surface.recipe import SurfaceRecipe
from gensec_models.training.families import load_recipe
from support import CHAIR_PATH
from training_support import run_training

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained_codec(cloud_dataset, tmp_path_factory):
    """The point codec with a small surface model that has had two steps of each stage."""
    values = load_recipe("surface").model_dump(mode="json")
    values["architecture"] |= {"width": 32, "fitter_layers": 1, "decoder_layers": 1}
    values["stages"] = [stage | {"steps": 2, "batch": 2, "points": 2048} for stage in values["stages"]]
    weights_path = run_training(SurfaceRecipe.model_validate(values), cloud_dataset, tmp_path_factory.mktemp("surface"))
    return PointCodec(surface=str(weights_path), points=3000)


def test_training_changes_the_zero_initialized_output_layers(trained_codec):
    assert trained_codec.surface.fitter.exit.weight.any()
    assert trained_codec.surface.decoder.denoiser.layers[-1].weight.any()


def test_a_trained_surface_model_reconstructs_a_cloud(trained_codec):
    (entry,) = CodecEvaluator(trained_codec, trained_codec.read_sources([CHAIR_PATH])).evaluate_awgn(256, 10)
    assert entry.record.metrics["cd"] < 6e-3
