"""The commands `gensec sweep` and `gensec plot`."""

import csv
import json
from contextlib import chdir
from pathlib import Path

import pytest

from gensec.sweeps.chart import Chart
from gensec.sweeps.figure import draw_figure
from gensec.sweeps.traces import read_traces
from gensec_models.base.medium import SAMPLES_DIRECTORY
from gensec_tools import cli
from support import run_cli

pytestmark = pytest.mark.slow

TWO_CODEC_SWEEP = "sweep --codec default --codec analog --snr 0,10 --frames 8"


def run_in_process(command_line):
    """Run a command, and return its exit status."""
    return cli.run_command(command_line.split())


def read_results(sweep_directory):
    return json.loads(Path(sweep_directory, "results.json").read_text())


def read_csv_rows(sweep_directory):
    return list(csv.DictReader((sweep_directory / "results.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def resumption_directory(tmp_path_factory):
    """Holds the sweep `complete`, and `resumed`, a copy that was cut off while it wrote its third point."""
    directory = tmp_path_factory.mktemp("resumption")
    with chdir(directory):
        assert run_in_process(f"{TWO_CODEC_SWEEP} --out complete") == 0
        journal_lines = Path("complete/points.jsonl").read_text().splitlines(keepends=True)
        Path("resumed").mkdir()
        Path("resumed/points.jsonl").write_text("".join(journal_lines[:3]) + journal_lines[3][:40])
        # The figure's axes may change when a sweep resumes.
        assert run_in_process(f"{TWO_CODEC_SWEEP} --out resumed --x airtime") == 0
    return directory


def test_resumed_sweep_keeps_its_stored_points(resumption_directory):
    assert read_csv_rows(resumption_directory / "resumed")[:2] == read_csv_rows(resumption_directory / "complete")[:2]


def test_resumed_sweep_has_the_metrics_of_an_uninterrupted_one(resumption_directory):
    expected_cds = [row["cd"] for row in read_csv_rows(resumption_directory / "complete")]
    assert [row["cd"] for row in read_csv_rows(resumption_directory / "resumed")] == expected_cds


def test_results_record_the_hash_of_the_weights(resumption_directory):
    assert len(read_results(resumption_directory / "resumed")["codecs"][0]["model_sha256"]) == 64


def test_sweep_writes_a_pdf_figure(resumption_directory):
    assert (resumption_directory / "resumed/figure.pdf").read_bytes().startswith(b"%PDF")


def test_sweep_does_not_resume_with_another_seed(resumption_directory, capsys):
    with chdir(resumption_directory):
        assert run_in_process(f"{TWO_CODEC_SWEEP} --out resumed --seed 1") == 2
    assert "other settings" in capsys.readouterr().err


def test_image_codec_improves_with_snr():
    options = ["--rate", 4096, "--snr", "5,20", "--frames", 4, "--out", "out"]
    run_cli("sweep", "--codec", "ascm", "--data", SAMPLES_DIRECTORY, *options)
    psnr_at_5_db, psnr_at_20_db = (point["mean"]["psnr_db"] for point in read_results("out")["points"])
    assert 20 < psnr_at_5_db < psnr_at_20_db


def test_gdce_beats_least_squares_and_nears_the_bound_on_an_unseen_channel_model():
    estimators = "--estimator ls --estimator gdce --estimator true-lmmse"
    assert run_in_process(f"sweep estimators {estimators} --channel tdl-c --snr 5 --frames 50 --seed 7 --out out") == 0
    ls_nmse_db, gdce_nmse_db, bound_nmse_db = (point["mean"]["nmse_db"] for point in read_results("out")["points"])
    assert ls_nmse_db == pytest.approx(-5, abs=2)
    assert gdce_nmse_db < ls_nmse_db - 6
    assert gdce_nmse_db == pytest.approx(bound_nmse_db, abs=2)


def test_estimator_option_selects_the_estimator_of_the_receiver():
    estimators = "--estimator ls --estimator gdce"
    assert run_in_process(f"sweep --codec bits {estimators} --snr 3 --rate 1024 --frames 4 --out out") == 0
    ls_error_rate, gdce_error_rate = (next(iter(point["mean"].values())) for point in read_results("out")["points"])
    assert ls_error_rate > 2 * gdce_error_rate


def test_estimator_is_rejected_at_symbol_level():
    assert run_in_process("sweep --codec bits --estimator ls --level symbols --out out") == 2


@pytest.fixture(scope="module")
def plot_workspace(tmp_path_factory):
    """Holds sweep.yaml, its results in `sweep`, and a plot of its second curve in `plot`."""
    directory = tmp_path_factory.mktemp("plot")
    curves = [{"codec": "default", "label": "GenSeC-PC"}, {"codec": "analog", "best_of": [{}, {"repeats": 2}]}]
    with chdir(directory):
        Path("sweep.yaml").write_text(json.dumps({"title": "test", "curves": curves, "snrs_db": [0], "header": False}))
        assert run_in_process("sweep sweep.yaml --frames 1 --objects 2 --out sweep") == 0
        assert run_in_process("plot sweep --curves 2 --label custom --metric hd --out plot") == 0
    return directory


@pytest.fixture(scope="module")
def figure(plot_workspace):
    return draw_figure(Chart(read_traces([plot_workspace / "sweep"])), with_caption=False)


def test_legend_names_the_recipe_before_the_label_of_the_curve(figure):
    assert figure.legends[0].get_texts()[0].get_text().startswith("recipe default (our token design)")


def test_panel_title_says_that_the_header_is_off(figure):
    assert "header off" in figure.axes[0].get_title()


def test_custom_label_still_says_that_variants_were_chosen_in_hindsight(plot_workspace):
    last_row = (plot_workspace / "plot/table.md").read_text().splitlines()[-1]
    assert last_row.split(" | ")[1] == "custom, best of 2 in hindsight"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("sweep.yaml", "not the results file of a sweep"),
        ("plot", "No such file"),
        ("sweep --curves 3", "2: uncoded"),
        ("sweep --out sweep", "earlier"),
    ],
)
def test_plot_rejects_invalid_arguments(plot_workspace, capsys, arguments, expected_message):
    with chdir(plot_workspace):
        assert run_in_process(f"plot {arguments}") == 2
    assert expected_message in capsys.readouterr().err
