"""Input that exceeds a limit is rejected before any work starts, in one line that names the option or the file."""

from pathlib import Path

import pytest

from gensec_models.base.strict_yaml import parse_strict_yaml
from gensec_models.imagecodec.recipe import RECIPE_DIR
from gensec_tools import cli

HUGE_COUNT = 10**12
MAX_MESSAGE_LENGTH = 400
DEEPLY_NESTED_LIST = "[" * 100_000
MINIMAL_SWEEP = "title: x\ncurves:\n- codec: analog\n"
# Each alias refers twice to the previous one, so the expanded size doubles with every line.
EXPONENTIAL_ALIASES = "  options:\n    a0: &a0 [1, 1]\n" + "".join(
    f"    a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(25)
)
OVERSIZED_RECIPE = (RECIPE_DIR / "ascm.yaml").read_text().replace("width: 128", f"width: {HUGE_COUNT}")
# A binary STL file has an 80-byte header, a 4-byte face count, and 50 bytes for each face.
TRUNCATED_STL = " " * 80 + "\xff" * 4 + " " * 50


def run_rejected_command(command_line, capsys):
    """Check that the command exits with status 2 and one short error line, and return that line."""
    assert cli.run_command(command_line.split()) == 2
    (error_message,) = capsys.readouterr().err.splitlines()
    assert len(error_message) < MAX_MESSAGE_LENGTH
    return error_message


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        (f"loopback --repeat {HUGE_COUNT}", "--repeat"),
        (f"tx --radio file:air --repeat {HUGE_COUNT}", "--repeat"),
        (f"link --radio uhd --repeat {HUGE_COUNT}", "--repeat"),
        (f"loopback --points {HUGE_COUNT}", "points"),
        (f"loopback --rate {HUGE_COUNT}", "rate"),
        (f"sweep --frames {HUGE_COUNT}", "frames"),
        (f"sweep --rate {HUGE_COUNT}", "rates"),
        (f"data --channels {HUGE_COUNT}", "--channels"),
        (f"scene --steps {HUGE_COUNT}", "--steps"),
        ("loopback --snr 1e9", "snr"),
        ("tx --radio file:air --snr 1e9", "snr"),
        ("sweep --snr 1e9", "snrs_db"),
        ("scene --snr 1e9", "--snr"),
        (f"loopback --codec analog,x={DEEPLY_NESTED_LIST}", "nested"),
    ],
    ids=lambda value: value[:40],
)
def test_option_beyond_its_limit_is_rejected_without_creating_files(command_line, expected_text, capsys):
    assert expected_text in run_rejected_command(command_line, capsys)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("file_name", "content", "command_line", "expected_text"),
    [
        ("a.yaml", MINIMAL_SWEEP + EXPONENTIAL_ALIASES, "sweep a.yaml", "aliases"),
        ("a.yaml", MINIMAL_SWEEP + "  options: &me {me: *me}", "sweep a.yaml", "aliases"),
        ("a.yaml", MINIMAL_SWEEP + "frames: 1\nframes: 2", "sweep a.yaml", "duplicate key frames, in line 5"),
        ("a.yaml", MINIMAL_SWEEP + "  fixed_snr_db: 1e9", "sweep a.yaml", "fixed_snr_db"),
        ("a.yaml", MINIMAL_SWEEP + f"snrs_db: {[0] * 999}\nrates: {[32] * 999}", "sweep a.yaml", "998,001 points"),
        ("a.yaml", DEEPLY_NESTED_LIST, "train a.yaml --data .", "nested"),
        ("case.yaml", DEEPLY_NESTED_LIST, "tx --radio uhd --freq 915e6 --profile case.yaml", "nested"),
        ("a.sigmf-meta", DEEPLY_NESTED_LIST, "rx --radio file:a", "nested"),
        ("report.json", DEEPLY_NESTED_LIST, "score . .", "nested"),
        ("a.yaml", OVERSIZED_RECIPE, "train a.yaml --data .", "width: Input should be less"),
        ("a.stl", TRUNCATED_STL, "loopback a.stl", "1 of the 4,294,967,295 faces"),
    ],
    ids=lambda value: value[:20],
)
def test_file_beyond_a_limit_is_rejected_by_name(file_name, content, command_line, expected_text, capsys):
    Path(file_name).write_text(content, encoding="latin-1")
    error_message = run_rejected_command(command_line, capsys)
    assert file_name in error_message
    assert expected_text in error_message


def test_yaml_numbers_are_never_octal_or_sexagesimal():
    values = parse_strict_yaml("[010, 08, -007, 1e-3, 2.5E3, 0x10, 1_000, 1:30, '010']")
    assert values == [10, 8, -7, 1e-3, 2500, 16, 1000, "1:30", "010"]


def test_overriding_a_merged_yaml_key_is_not_a_duplicate():
    assert parse_strict_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}")["b"] == {"x": 3, "y": 2}
