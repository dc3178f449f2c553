"""`gensec bench device`."""

import sys

import pytest
import torch

from gensec_tools import cli
from gensec_tools.bench import device_comparison


@pytest.mark.slow
def test_command_runs_on_a_cpu_without_gnu_radio(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gnuradio", None)
    assert cli.run_command(["bench", "device", "pooled", "train-gdce-tune", "--device", "cpu", "--steps", "1"]) == 0
    assert capsys.readouterr().out.count("yes") == 3


def test_failing_and_disagreeing_workloads_are_reported_and_the_others_still_run(monkeypatch):
    psnrs_db = iter([30.0, 35.0, 30.0, 30.0])

    def return_next_psnr(device):
        return [device_comparison.TimedResult("psnr_db", next(psnrs_db), time_s=1)]

    def raise_error(device):
        raise RuntimeError("out of memory")

    workloads = {"raises": raise_error, "differs": return_next_psnr, "agrees": return_next_psnr}
    monkeypatch.setattr(device_comparison, "list_workloads", lambda *_: workloads)
    assert device_comparison.compare_devices("cpu", (), 1) == ["raises", "differs"]
    assert next(psnrs_db, None) is None


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_every_workload_agrees_on_a_gpu():
    assert device_comparison.compare_devices("cuda", (), 1) == []
