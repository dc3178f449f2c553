"""The block descriptions for GRC, in gr-gensec/grc."""

import re

import pytest
import yaml

from gensec.phy.channel_models import CHANNEL_MODELS
from support import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def descriptions():
    """Each parsed description, by its file name."""
    return {path.name: yaml.safe_load(path.read_text()) for path in (REPOSITORY_ROOT / "gr-gensec/grc").iterdir()}


@pytest.fixture(scope="module")
def channel_parameters(descriptions):
    return {parameter["id"]: parameter for parameter in descriptions["gensec_channel.block.yml"]["parameters"]}


def is_hidden(parameter, model_name):
    """Evaluate a parameter's `hide` expression as GRC does."""
    expression = parameter["hide"].removeprefix("${").removesuffix("}").strip()
    return eval(expression, {"kind": model_name}) == "all"


def test_every_block_has_a_description(descriptions):
    module_paths = (REPOSITORY_ROOT / "gr-gensec/python/gensec/blocks").glob("*.py")
    block_modules = {path.stem for path in module_paths if re.match(r'"""The .* block\.', path.read_text())}
    assert set(descriptions) == {f"gensec_{module}.block.yml" for module in block_modules}


def test_every_description_has_documentation(descriptions):
    assert all(description["documentation"].strip() for description in descriptions.values())


def test_descriptions_import_only_gensec(descriptions):
    imports = "\n".join(description["templates"]["imports"] for description in descriptions.values())
    assert set(re.findall(r"^(?:from|import) (\w+)", imports, re.MULTILINE)) == {"gensec"}


def test_the_channel_block_accepts_any_model_name_and_suggests_only_registered_ones(channel_parameters):
    kind = channel_parameters["kind"]
    assert kind["dtype"] == "string"
    assert kind["option_labels"] == [CHANNEL_MODELS[name].label for name in kind["options"]]


@pytest.mark.parametrize("model", CHANNEL_MODELS.values(), ids=CHANNEL_MODELS)
def test_the_channel_block_shows_every_parameter_that_a_model_uses(channel_parameters, model):
    is_used_by_parameter = {
        "doppler_hz": model.uses_doppler,
        "delay_spread_ns": model.uses_delay_spread,
        "rician_k_db": model.uses_rician_k,
    }
    for name, is_used in is_used_by_parameter.items():
        assert not (is_used and is_hidden(channel_parameters[name], model.name)), name


@pytest.mark.parametrize("name", ["doppler_hz", "delay_spread_ns", "rician_k_db"])
def test_the_channel_block_shows_all_fading_parameters_for_a_new_model(channel_parameters, name):
    assert not is_hidden(channel_parameters[name], "new-model")
