"""The program that each process runs in test_distributed.py, in a directory that holds the recipes.

Usage: torchrun ... torchrun_worker.py CLOUD_DIRECTORY PHOTO_DIRECTORY CHANNEL_DIRECTORY
"""

import itertools
import os
import sys
from pathlib import Path

import torch

from gensec_models.training import image_task
from gensec_models.training.distributed import open_training_device
from gensec_models.training.families import load_recipe
from gensec_models.training.trainer import Trainer, TrainingSetup
from gensec_tools import cli


def train_with_time_limit(name, data_directory, device):
    """Train NAME.yaml, and save this process's step count and its initial and final states as NAME.RANK.pt."""
    rank = int(os.environ["RANK"])
    # The processes' clocks disagree, so they skip the same steps only if rank 0 decides.
    clock = itertools.count(step=10 + 90 * rank).__next__
    setup = TrainingSetup(Path(data_directory), Path(name), device, minutes=2, clock=clock)
    trainer = Trainer(load_recipe(f"{name}.yaml"), setup)
    initial_state = {key: tensor.clone() for key, tensor in trainer.task.state_dict().items()}
    trainer.train()
    result = {"step_count": trainer.executed_step_count, "initial": initial_state, "final": trainer.task.state_dict()}
    torch.save(result, f"{name}.{rank}.pt")


def main():
    cloud_directory, photo_directory, channel_directory = sys.argv[1:]
    image_task._BASIS_CROP_COUNT = 50
    with open_training_device("cpu") as (device, _):
        train_with_time_limit("pooled", cloud_directory, device)
        train_with_time_limit("image", photo_directory, device)
        train_with_time_limit("estimator", channel_directory, device)
        torch.distributed.barrier()
        # The command uses the process group that already exists.
        torch.distributed.init_process_group = lambda *_: None
        torch.distributed.destroy_process_group = lambda *_: None
        options = ["--data", cloud_directory, "--start-from", "default", "--precision", "bf16", "--device", "cpu"]
        sys.exit(cli.run_command(["train", "tuned.yaml", *options, "--out", "tuned"]))


if __name__ == "__main__":
    main()
