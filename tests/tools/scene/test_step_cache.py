from pathlib import Path

import pytest

from gensec_tools.scene.step_cache import run_step


def fail_after_writing(step_directory):
    (step_directory / "partial.txt").touch()
    raise RuntimeError("interrupted")


def test_finished_step_is_reused():
    first = run_step(Path("out"), "step", {"seed": 0}, lambda _: {"value": 1})
    assert run_step(Path("out"), "step", {"seed": 0}, fail_after_writing) == first


def test_other_inputs_get_another_directory():
    first = run_step(Path("out"), "step", {"seed": 0}, lambda _: {"value": 1})
    second = run_step(Path("out"), "step", {"seed": 1}, lambda _: {"value": 2})
    assert second.directory != first.directory
    assert second.outputs["value"] == 2


def test_interrupted_step_restarts_in_an_empty_directory():
    with pytest.raises(RuntimeError, match="interrupted"):
        run_step(Path("out"), "step", {}, fail_after_writing)
    step = run_step(Path("out"), "step", {}, lambda directory: {"file_count": len(list(directory.iterdir()))})
    assert step.outputs["file_count"] == 0
