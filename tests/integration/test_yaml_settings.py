"""Radio profiles and training recipes, as users edit them."""

import re
from pathlib import Path

import pytest

from gensec.radio.profile import CalibrationProfile
from gensec_models.base.errors import InputError
from gensec_models.base.schema import read_yaml_settings
from gensec_models.pointcodec.recipe import PointRecipe
from support import REPOSITORY_ROOT

DEFAULT_RECIPE = REPOSITORY_ROOT / "models/gensec_models/pointcodec/recipes/default.yaml"


def format_profile():
    values = dict.fromkeys(CalibrationProfile.model_fields, "1") | {
        "freq_hz": "915e6",
        "tx_radio": "uhd",
        "rx_radio": "uhd",
    }
    return "".join(f"{key}: {value}\n" for key, value in values.items())


def test_profile_accepts_exponent_notation_in_a_windows_text_file():
    path = Path("profile.yaml")
    path.write_text(format_profile(), encoding="utf-8-sig", newline="\r\n")
    assert read_yaml_settings(CalibrationProfile, path).freq_hz == 915e6


def test_unknown_profile_key_is_named():
    path = Path("profile.yaml")
    path.write_text(format_profile().replace("freq_hz", "frequency_hz"))
    with pytest.raises(InputError, match=r"profile\.yaml: .*frequency_hz"):
        read_yaml_settings(CalibrationProfile, path)


def test_recipe_accepts_exponent_notation():
    text, replacement_count = re.subn(r"learning_rate: [\d.e-]+", "learning_rate: 7e-4", DEFAULT_RECIPE.read_text())
    path = Path("recipe.yaml")
    path.write_text(text)
    assert repr(read_yaml_settings(PointRecipe, path)).count("learning_rate=0.0007") >= replacement_count > 0


def test_unknown_recipe_key_is_named():
    path = Path("recipe.yaml")
    path.write_text(DEFAULT_RECIPE.read_text().replace("learning_rate", "learning_rte"))
    with pytest.raises(InputError, match=r"recipe\.yaml: .*learning_rte"):
        read_yaml_settings(PointRecipe, path)
