"""Regenerates the sweep tables and figures of the manual's results pages, in docs/results.

A page marks each generated table with the name of a bundled sweep and, optionally, the kind of table:

    <!-- sweep: symbols differences -->
    | the table |
    <!-- end -->
"""

import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from gensec.reporting.html_report import Table, save_figure
from gensec.sweeps import tabulation
from gensec.sweeps.chart import Chart
from gensec.sweeps.codec_sweep import create_simulated_sweep
from gensec.sweeps.config import SweepConfig, load_sweep_config
from gensec.sweeps.export import format_markdown_table, write_sweep_results
from gensec.terminal import print_info
from gensec_models.base.atomic import write_atomic
from gensec_models.base.medium import find_files
from gensec_tools.bench.illustrations import draw_gate_weights, draw_received_objects

_TABLE_PATTERN = re.compile(
    r"(?P<start><!-- sweep: (?P<sweep_name>[\w-]+) ?(?P<table_kind>\w*) -->\n).*?(?P<end><!-- end -->)",
    re.DOTALL,
)
_TABULATORS: Mapping[str, Callable[[Chart], Table]] = {
    "": tabulation.tabulate_means,
    "differences": tabulation.tabulate_differences,
    "bd": tabulation.tabulate_bd_rates,
}
"""The function that builds each kind of table."""
_ILLUSTRATIONS = {"objects.png": draw_received_objects, "gates.png": draw_gate_weights}
"""The function that draws each figure that does not come from a sweep."""

_AIRPLANE_SWEEPS = ("keypoints", "unseen")
"""The sweeps that send KeypointNet's airplanes instead of the test split."""
_AIRPLANE_DIRECTORY = "pcds/02691156"
"""The airplanes' directory within KeypointNet, which is named for their ShapeNet category."""
_MAX_AIRPLANE_COUNT = 50
_STORE_SHAPE_COUNT = 3
"""The number of labeled shapes per class in the keypoint store."""
_STORE_FILE_NAME = "store.safetensors"
"""The name by which the bundled sweep `keypoints` refers to its keypoint store."""


class EvaluationDatasets(NamedTuple):
    """The directories of the data on which the results are measured.

    Attributes:
        shapes: A data set from `gensec data` that has a test split.
        keypointnet: KeypointNet, of which only the airplanes are needed.
        pictures: The photos for the sweep `pictures`.
        scans: The `.ply` and `.laz` files for the sweep `scans`.
    """

    shapes: Path
    keypointnet: Path
    pictures: Path
    scans: Path


def list_sweep_names(page_text: str) -> list[str]:
    """Return the names of the sweeps whose tables a page contains, in order and without duplicates."""
    return list(dict.fromkeys(match["sweep_name"] for match in _TABLE_PATTERN.finditer(page_text)))


def replace_tables(page_text: str, charts: Mapping[str, Chart]) -> str:
    """Return `page_text` with new tables for the sweeps in `charts`, which maps a sweep's name to its results."""

    def format_table(match: re.Match[str]) -> str:
        if match["sweep_name"] not in charts:
            return match[0]
        tabulate = _TABULATORS[match["table_kind"]]
        table = tabulate(charts[match["sweep_name"]])
        return match["start"] + format_markdown_table(table) + match["end"]

    return _TABLE_PATTERN.sub(format_table, page_text)


def _list_input_paths(sweep_name: str, datasets: EvaluationDatasets) -> Sequence[Path]:
    """Return the files or directories that a sweep sends."""
    if sweep_name == "scans":
        return find_files([datasets.scans], (".ply", ".laz"))
    if sweep_name == "pictures":
        return [datasets.pictures]
    if sweep_name in _AIRPLANE_SWEEPS:
        return [datasets.keypointnet / _AIRPLANE_DIRECTORY]
    return [datasets.shapes]


def _build_keypoint_store(keypointnet_directory: Path, store_path: Path) -> None:
    """Write a keypoint store of KeypointNet's labeled shapes."""
    # Imported here because only two sweeps need the optional keypoint dependencies.
    from gensec_models.keypoints.detector import build_store
    from gensec_models.keypoints.features import Backbone
    from gensec_models.keypoints.labels import iterate_labeled_shapes

    labeled_shapes = list(iterate_labeled_shapes(keypointnet_directory, _STORE_SHAPE_COUNT))
    build_store(labeled_shapes, Backbone()).save(store_path)


def _configure_sweep(sweep_name: str, datasets: EvaluationDatasets, output_directory: Path) -> SweepConfig:
    """Load a bundled sweep, and set its input to the evaluation data."""
    input_paths = tuple(str(path) for path in _list_input_paths(sweep_name, datasets))
    config = load_sweep_config(sweep_name).model_copy(update={"data": input_paths, "split": "test", "objects": None})
    if sweep_name not in _AIRPLANE_SWEEPS:
        return config

    store_path = output_directory / _STORE_FILE_NAME
    if not store_path.exists():
        _build_keypoint_store(datasets.keypointnet, store_path)
    curves = []
    for curve in config.curves:
        codec_spec = str(curve.codec).replace(f"={_STORE_FILE_NAME}", f"={store_path}")
        curves.append(curve.model_copy(update={"codec": codec_spec}))
    return config.model_copy(update={"curves": tuple(curves), "objects": _MAX_AIRPLANE_COUNT})


def _rebuild_page(
    page_path: Path, datasets: EvaluationDatasets, output_directory: Path, selected_sweeps: Collection[str]
) -> None:
    """Run the sweeps of one page, and rewrite its tables and the figures that it shows."""
    page_text = page_path.read_text(encoding="utf-8")
    image_directory = page_path.resolve().parents[1] / "images"

    charts = {}
    for sweep_name in list_sweep_names(page_text):
        if selected_sweeps and sweep_name not in selected_sweeps:
            continue
        config = _configure_sweep(sweep_name, datasets, output_directory)
        sweep_directory = output_directory / sweep_name
        print_info(f"Sweep {sweep_name}")
        sweep = create_simulated_sweep(config, sweep_directory)
        sweep.run()
        charts[sweep_name] = write_sweep_results(sweep, sweep_directory)
        if f"images/{sweep_name}.png" in page_text:
            shutil.copyfile(sweep_directory / "figure.png", image_directory / f"{sweep_name}.png")

    if charts:
        # The sweeps can take hours, so the page is read again to preserve any edits made in the meantime.
        current_text = page_path.read_text(encoding="utf-8")
        write_atomic(page_path, replace_tables(current_text, charts).encode())

    if not selected_sweeps:
        for file_name, draw_figure in _ILLUSTRATIONS.items():
            if f"images/{file_name}" in page_text:
                save_figure(draw_figure(), image_directory / file_name)


def rebuild_results_page(page: Path, data: EvaluationDatasets, work: Path, only: Collection[str] = ()) -> None:
    """Run the sweeps that the results pages name, and rewrite their tables and figures.

    Every sweep sends all objects of its data set, so the same conditions give the same value in every table.

    Args:
        page: A Markdown page, or a directory of pages such as docs/results. Figures are written to the directory
            `images` beside the pages' directory.
        data: The evaluation data.
        work: The output directory of the sweeps. Points that are already finished there are not measured again.
        only: The names of the sweeps to run. If it is empty, all are run, and the other figures are redrawn too.
    """
    torch.set_num_threads(1)
    page_paths = sorted(page.glob("*.md")) if page.is_dir() else [page]
    for page_path in page_paths:
        _rebuild_page(page_path, data, work, only)
