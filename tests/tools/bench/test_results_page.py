"""Tests of regenerating the tables and figures of the manual's results pages."""

from pathlib import Path

import numpy as np
import pytest

from gensec.sweeps.config import load_sweep_config
from gensec_tools.bench import results_page
from gensec_tools.bench.results_page import EvaluationDatasets, list_sweep_names, rebuild_results_page
from support import REPOSITORY_ROOT

STALE_TABLE = "<!-- sweep: {} -->\n| stale |\n<!-- end -->\n"


def test_sweep_names_are_listed_once_in_page_order():
    page_text = "".join(STALE_TABLE.format(marker) for marker in ("symbols", "dual-metric", "symbols bd"))
    assert list_sweep_names(page_text) == ["symbols", "dual-metric"]


def test_the_results_pages_name_only_bundled_sweeps():
    page_paths = (REPOSITORY_ROOT / "docs" / "results").glob("*.md")
    sweep_names = [name for path in page_paths for name in list_sweep_names(path.read_text(encoding="utf-8"))]
    assert "default" in sweep_names
    for sweep_name in sweep_names:
        assert load_sweep_config(sweep_name).curves


@pytest.mark.slow
def test_only_the_selected_sweep_is_rewritten(tmp_path, monkeypatch):
    def load_short_sweep(sweep_name):
        config = load_sweep_config(sweep_name)
        return config.model_copy(update={"curves": config.curves[:1], "frames": 2})

    monkeypatch.setattr(results_page, "load_sweep_config", load_short_sweep)
    for directory_name in ("docs/results", "docs/images", "data"):
        (tmp_path / directory_name).mkdir(parents=True)
    clouds = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 2048, 3))
    np.save(tmp_path / "data/test.npy", clouds.astype(np.float32))
    figure_link = "![](../images/uncoded-bpsk.png)\n"
    page_path = tmp_path / "docs/results/modem.md"
    page_path.write_text(figure_link + STALE_TABLE.format("uncoded-bpsk") + STALE_TABLE.format("ldpc"))
    datasets = EvaluationDatasets(shapes=tmp_path / "data", keypointnet=Path(), pictures=Path(), scans=Path())

    rebuild_results_page(page_path.parent, datasets, tmp_path / "sweeps", ["uncoded-bpsk"])

    page_text = page_path.read_text(encoding="utf-8")
    assert page_text.startswith(figure_link + "<!-- sweep: uncoded-bpsk -->\n| bit error rate |")
    assert page_text.endswith("|\n<!-- end -->\n" + STALE_TABLE.format("ldpc"))
    assert (tmp_path / "docs/images/uncoded-bpsk.png").exists()
