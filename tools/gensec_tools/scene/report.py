"""The tables and the HTML report of `gensec scene`, made from whichever steps have run.

In this module, `steps` has the finished steps by their keys in report.json.
"""

from collections.abc import Mapping
from math import ceil
from pathlib import Path

from gensec.phy.config import FORMAT_2
from gensec.reporting.html_report import Table, encode_data_url, render_html_report
from gensec_models.base.atomic import write_json
from gensec_tools.scene.prompt_mask import describe_mask_choice
from gensec_tools.scene.reconstruction import TURNTABLE_NAME
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step

_REPORT_NAME = "report.html"
_MAX_IMAGES_PER_ROW = 5
_IMAGE_ROWS = {
    "The selected mask": ("prompt", "marked.png"),
    "The candidate masks, in the order of --choice": ("prompt", "choice-*.png"),
    "Held-out photos, masked": ("object", "photos/*.png"),
    "The sender's renders": ("object", "renders/*.png"),
    "The receiver's renders": ("scores", "*.png"),
    "The receiver's object": ("rebuilt", TURNTABLE_NAME),
    "The scene's field, rendered from held-out cameras": ("field", "*.png"),
}
"""The step and the file pattern of each row of images, by the row's title."""
_SEMANTIC_METRIC_TITLES = {
    "dino_cosine": "DINOv2 cosine",
    "caption_bleu": "caption BLEU",
    "caption_cosine": "caption BERT cosine",
}


def _format_metric(metrics: StepValues, name: str, format_spec: str, scale: float = 1) -> str:
    """Format the metric `name` times `scale`, or return a dash if it was not measured."""
    value = metrics.get(name)
    return "-" if value is None else format(scale * value, format_spec)


def _make_image_quality_row(title: str, metrics: StepValues) -> list[str]:
    """Format the PSNR and SSIM of whole images, and of the object's bounding box."""
    format_specs = {"psnr_db": ".1f", "ssim": ".3f", "box_psnr_db": ".1f", "box_ssim": ".3f"}
    return [title, *(_format_metric(metrics, name, format_spec) for name, format_spec in format_specs.items())]


def _tabulate_image_quality(field_metrics: StepValues, final_metrics: StepValues) -> Table:
    """Tabulate the quality of the renders from held-out cameras. `final_metrics` is empty before the step `scores`."""
    rows = [_make_image_quality_row("scene's field against photos", field_metrics)]
    if final_metrics:
        rows += [
            _make_image_quality_row("sender's object against photos", final_metrics["sender_against_photos"]),
            _make_image_quality_row("receiver's object against photos", final_metrics["against_photos"]),
            _make_image_quality_row("receiver's object against sender's", final_metrics["against_renders"]),
        ]
    return Table(column_titles=["held-out views", "PSNR dB", "SSIM", "box PSNR", "box SSIM"], rows=rows)


def _make_transmission_row(title: str, link_outputs: StepValues, surface_metrics: StepValues) -> list[str]:
    """Format the frame counts, the cost and the resulting surface quality of one representation of the object."""
    airtime_ms = 1e3 * link_outputs["airtime_samples"] / FORMAT_2.sample_rate_hz
    return [
        title,
        f"{link_outputs['received']} of {link_outputs['sent']}",
        f"{link_outputs['symbols']:,}",
        f"{airtime_ms:.1f}",
        _format_metric(surface_metrics, "cd", ".2f", scale=1e3),
        _format_metric(surface_metrics, "d1_db", ".1f"),
        _format_metric(surface_metrics, "y_db", ".1f"),
    ]


def _tabulate_transmissions(steps: Mapping[str, StepResult], final_metrics: StepValues) -> Table:
    """Compare the three representations in which the object was sent."""
    rows = [
        _make_transmission_row("views", steps["link"].outputs, final_metrics),
        _make_transmission_row("point cloud", steps["cloud_link"].outputs, steps["cloud_link"].outputs),
        _make_transmission_row("colored scan", steps["scan_link"].outputs, steps["scan_link"].outputs),
    ]
    titles = ["sent as", "received", "symbols", "airtime ms", "CD e-3", "D1 dB", "Y-PSNR dB"]
    return Table(column_titles=titles, rows=rows)


def tabulate_steps(steps: Mapping[str, StepResult]) -> list[Table]:
    """Return the tables of image quality, transmission costs and semantic metrics, as far as their steps have run."""
    final_metrics = steps["scores"].outputs if "scores" in steps else {}
    tables = []
    if "field" in steps:
        tables.append(_tabulate_image_quality(steps["field"].outputs, final_metrics))
    if "link" in steps:
        tables.append(_tabulate_transmissions(steps, final_metrics))
    semantic_rows = [
        [title, f"{final_metrics[name]:.3f}"]
        for name, title in _SEMANTIC_METRIC_TITLES.items()
        if name in final_metrics
    ]
    if semantic_rows:
        tables.append(Table(column_titles=["receiver's object against sender's", "similarity"], rows=semantic_rows))
    return tables


def _collect_image_rows(steps: Mapping[str, StepResult]) -> dict[str, list[str]]:
    """Return a few evenly spaced images, as data URLs, for each entry of `_IMAGE_ROWS` that has any."""
    image_rows = {}
    for title, (step_name, pattern) in _IMAGE_ROWS.items():
        paths = sorted(steps[step_name].directory.glob(pattern)) if step_name in steps else []
        if paths:
            stride = ceil(len(paths) / _MAX_IMAGES_PER_ROW)
            image_rows[title] = [encode_data_url(path) for path in paths[::stride]]
    return image_rows


def _format_step_footnote(step: StepResult) -> str:
    """List a step's directory, duration and inputs."""
    inputs = "; ".join(f"{name}: {value}" for name, value in step.inputs.items() if value is not None)
    return f"{step.directory.name} took {step.outputs.get('seconds')} s. {inputs}"


def write_report(output_directory: Path, source_directory: Path, steps: Mapping[str, StepResult]) -> Path:
    """Run the step `report`, which writes report.json and report.html, and return the path of the latter.

    Args:
        output_directory: The directory that holds all steps.
        source_directory: The directory of the photos or of the received views, which the report names.
        steps: The finished steps.
    """

    def write_files(step_directory: Path) -> StepValues:
        step_records = {
            name: {"folder": step.directory.name, "inputs": step.inputs, "figures": step.outputs}
            for name, step in steps.items()
        }
        write_json(step_directory / "report.json", {"source": str(source_directory), "steps": step_records})
        render_html_report(
            step_directory / _REPORT_NAME,
            f"Scene {source_directory}",
            lines=[describe_mask_choice(steps["prompt"])] if "prompt" in steps else [],
            tables=tabulate_steps(steps),
            strips=_collect_image_rows(steps),
            footnotes=[_format_step_footnote(step) for step in steps.values()],
        )
        return {}

    inputs = {name: step.directory.name for name, step in steps.items()}
    return run_step(output_directory, "report", inputs, write_files).directory / _REPORT_NAME
