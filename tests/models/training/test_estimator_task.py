import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from gensec.estimation import open_estimator
from gensec.phy.channel import Channel, ChannelSettings
from gensec.phy.impairments import IMPAIRMENT_PRESETS
from gensec.phy.modes import MODES
from gensec.phy.receiver import Receiver
from gensec.phy.transmitter import Frame, modulate_burst
from gensec_models.training.estimator_task import EstimatorTask
from gensec_models.training.families import load_recipe
from training_support import (
    get_nmse_db,
    interrupt_at_step,
    make_gan_recipe,
    record_two_path_channel,
    run_cli_in_process,
    run_training,
    write_recipe,
)


@pytest.fixture(scope="module")
def interrupted_run(channel_dataset, tmp_path_factory):
    """The output directory and the progress reports of a run that was interrupted in its second phase."""
    directory = tmp_path_factory.mktemp("interrupted")
    reports = []
    interrupt = interrupt_at_step(41)

    def on_progress(progress):
        reports.append(progress)
        interrupt(progress)

    with pytest.raises(KeyboardInterrupt):
        run_training(make_gan_recipe(), channel_dataset, directory, on_progress)
    return directory, reports


def test_training_learns_a_recorded_channel(interrupted_run):
    _, reports = interrupted_run
    assert get_nmse_db(reports[40]) < get_nmse_db(reports[0]) - 2


def test_a_resumed_run_equals_an_uninterrupted_one(interrupted_run, channel_dataset):
    interrupted_directory, _ = interrupted_run
    shutil.copytree(interrupted_directory, "resumed")
    recipe_path = write_recipe(make_gan_recipe())
    for output_directory in ("resumed", "uninterrupted"):
        assert (
            run_cli_in_process(f"train {recipe_path} --data {channel_dataset} --device cpu --out {output_directory}")
            == 0
        )
    resumed_weights = Path("resumed/estimator.safetensors").read_bytes()
    assert resumed_weights == Path("uninterrupted/estimator.safetensors").read_bytes()


def test_resuming_with_another_seed_is_a_usage_error(interrupted_run, channel_dataset):
    interrupted_directory, _ = interrupted_run
    shutil.copytree(interrupted_directory, "run")
    assert (
        run_cli_in_process(f"train {write_recipe(make_gan_recipe())} --data {channel_dataset} --seed 1 --out run") == 2
    )


def test_start_weights_of_another_architecture_are_rejected(channel_dataset, capsys):
    assert (
        run_cli_in_process(
            f"train {write_recipe(make_gan_recipe())} --data {channel_dataset} --start-from gdce --out run"
        )
        == 2
    )
    assert "smoothers=True (the recipe has False)" in capsys.readouterr().err


def test_a_measured_channel_is_rejected(channel_dataset):
    assert (
        run_cli_in_process(
            f"train {write_recipe(make_gan_recipe())} --data {channel_dataset} --channel a.npz --out run"
        )
        == 2
    )


def test_examples_are_not_made_from_a_recording_with_low_snr(rng):
    record_two_path_channel("recording", 6, rng)
    assert run_cli_in_process("data recording --channels 20 --out data") == 2


def capture_estimator_arguments(rng):
    """Return what the receiver passes to its channel estimator for one burst over a time-varying channel."""
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        return open_estimator("ls")(*arguments)

    burst = modulate_burst([Frame(rng.standard_normal(256), header=None)], MODES[1])
    channel = Channel(
        ChannelSettings(kind="tdl-c", doppler_hz=50, impairments=IMPAIRMENT_PRESETS["hackrf"]), snr_db=10, seed=2
    )
    receiver = Receiver(record_call)
    receiver.push(channel.push(np.pad(burst.samples, (300, 4096))))
    receiver.flush()
    return calls[-1]


def compute_relative_error_db(actual, expected):
    return 10 * np.log10(np.sum(np.abs(actual - expected) ** 2) / np.sum(np.abs(expected) ** 2))


def test_fine_tuning_starts_from_the_shipped_weights(rng):
    record_two_path_channel("recording", 25, rng)
    assert run_cli_in_process("data recording --channels 20 --out data") == 0
    recipe = load_recipe("gdce-tune").model_copy(update={"generator_steps": 1, "diffusion_steps": 1, "batch": 2})
    weights_path = run_training(recipe, "data", "run")

    arguments = capture_estimator_arguments(rng)
    tuned_gains = open_estimator(str(weights_path))(*arguments)
    difference_to_shipped_db = compute_relative_error_db(tuned_gains, open_estimator("gdce")(*arguments))
    difference_to_untrained_db = compute_relative_error_db(tuned_gains, open_estimator("smoothers")(*arguments))
    assert -150 < difference_to_shipped_db < difference_to_untrained_db - 10


def test_the_seed_determines_the_batches(channel_dataset):
    """With given start weights and without a critic, only the batches can differ between runs."""
    recipe = load_recipe("unet", start_from="unet").model_copy(update={"generator_steps": 1, "batch": 2})
    weights = run_training(recipe, channel_dataset, "first", seed=0).read_bytes()
    assert run_training(recipe, channel_dataset, "same-seed", seed=0).read_bytes() == weights
    assert run_training(recipe, channel_dataset, "other-seed", seed=1).read_bytes() != weights


def compute_gan_gradients(data_directory, adversarial_weight):
    """Return one gradient of the generator and one of the critic, for a seeded model and batch."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    task = EstimatorTask(make_gan_recipe(adversarial_weight=adversarial_weight), data_directory)
    task.phase = task.phases[0]
    task(task.draw(4, rng), rng, torch.Generator()).backward()
    return task.model.generator["paint"].leave.weight.grad, task.critic[0].weight.grad


def test_the_adversarial_loss_trains_the_generator_but_not_the_critic(channel_dataset):
    generator_gradient, critic_gradient = compute_gan_gradients(channel_dataset, adversarial_weight=0)
    adversarial_generator_gradient, adversarial_critic_gradient = compute_gan_gradients(channel_dataset, 10)
    assert critic_gradient.any()
    assert torch.equal(critic_gradient, adversarial_critic_gradient)
    assert not torch.equal(generator_gradient, adversarial_generator_gradient)
