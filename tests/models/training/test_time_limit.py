from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gensec.estimation import open_estimator
from gensec_models.training.trainer import Trainer, TrainingSetup
from training_support import (
    CPU,
    get_nmse_db,
    interrupt_at_step,
    make_gan_recipe,
    run_cli_in_process,
    run_training,
    write_recipe,
)

PEAK_LEARNING_RATE = 0.01


class StepClock:
    """A fake clock that advances by one second per training step. It also collects the progress reports."""

    def __init__(self):
        self.time_s = 0
        self.reports = []

    def __call__(self):
        return self.time_s

    def on_progress(self, progress):
        if progress.loss is not None:
            self.time_s += 1
        self.reports.append(progress)


@pytest.fixture(scope="module")
def shortened_run(channel_dataset, tmp_path_factory):
    """A schedule of 30,000 + 10,000 steps, run in a time limit that allows about 60."""
    clock = StepClock()
    learning_rates = []
    original_step = torch.optim.AdamW.step

    def record_learning_rate_and_step(optimizer):
        learning_rates.append(optimizer.param_groups[0]["lr"])
        original_step(optimizer)

    recipe = make_gan_recipe(30_000, 10_000, learning_rate=PEAK_LEARNING_RATE)
    directory = tmp_path_factory.mktemp("shortened")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(torch.optim.AdamW, "step", record_learning_rate_and_step)
        weights_path = run_training(recipe, channel_dataset, directory, clock.on_progress, minutes=1, clock=clock)
    return SimpleNamespace(
        duration_s=clock.time_s,
        reports=clock.reports,
        phase_by_step=np.array([report.phase for report in clock.reports[1:]]),
        learning_rates=np.array(learning_rates),
        weights_path=weights_path,
    )


def test_a_shortened_run_ends_at_its_limit(shortened_run):
    assert 58 <= shortened_run.duration_s <= 61


def test_the_phases_share_the_time_in_proportion_to_their_steps(shortened_run):
    assert np.mean(shortened_run.phase_by_step == "generator") == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("phase", ["generator", "diffusion"])
def test_the_learning_rate_warms_up_and_decays_fully_in_each_phase(shortened_run, phase):
    first, *middle, last = shortened_run.learning_rates[shortened_run.phase_by_step == phase] / PEAK_LEARNING_RATE
    assert first < 0.05
    assert max(middle) > 0.9
    assert middle[1:] == sorted(middle[1:], reverse=True)
    assert middle[-1] < 0.1
    assert last < 1e-6


def test_a_shortened_run_learns_and_exports_loadable_weights(shortened_run):
    assert get_nmse_db(shortened_run.reports[-1]) < get_nmse_db(shortened_run.reports[0]) - 2
    assert callable(open_estimator(str(shortened_run.weights_path)))


def test_a_resumed_run_fits_the_rest_and_the_export_into_its_new_limit(channel_dataset):
    recipe = make_gan_recipe(30_000, 10_000, checkpoint_every=4)
    first_clock = StepClock()
    interrupt = interrupt_at_step(15_000)

    def advance_clock_and_interrupt(progress):
        first_clock.on_progress(progress)
        interrupt(progress)

    with pytest.raises(KeyboardInterrupt):
        run_training(recipe, channel_dataset, "run", advance_clock_and_interrupt, minutes=0.25, clock=first_clock)

    clock = StepClock()
    trainer = Trainer(recipe, TrainingSetup(channel_dataset, Path("run"), CPU, minutes=0.5, clock=clock))
    assert trainer.executed_step_count == 4 < trainer.step
    original_validate = trainer.task.validate

    def validate_for_one_second():
        clock.time_s += 1
        return original_validate()

    export_duration_s = 9
    trainer.task.validate = validate_for_one_second
    trainer.task.export_time_ratio = export_duration_s
    trainer.train(clock.on_progress)
    assert trainer.step == 40_000
    assert clock.time_s + export_duration_s == pytest.approx(30, abs=2)


def test_a_sufficient_limit_does_not_change_the_weights(channel_dataset):
    recipe = make_gan_recipe(4, 3)
    limited_weights = run_training(recipe, channel_dataset, "limited", minutes=1, clock=count().__next__).read_bytes()
    assert limited_weights == run_training(recipe, channel_dataset, "unlimited").read_bytes()


def test_an_expired_limit_still_runs_the_first_and_last_step_of_each_phase(channel_dataset, capsys):
    recipe_path = write_recipe(make_gan_recipe(4, 3))
    assert run_cli_in_process(f"train {recipe_path} --data {channel_dataset} --minutes 1e-12 --out run") == 0
    assert "4 of the recipe's 7 steps" in capsys.readouterr().out
    assert callable(open_estimator("run/estimator.safetensors"))


@pytest.mark.parametrize("minutes", ["0", "nan"])
def test_a_limit_that_is_not_positive_is_a_usage_error(channel_dataset, minutes):
    recipe_path = write_recipe(make_gan_recipe(4, 3))
    assert run_cli_in_process(f"train {recipe_path} --data {channel_dataset} --minutes {minutes} --out run") == 2
