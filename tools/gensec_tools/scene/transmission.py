"""The steps that send the object over the simulated link: as rendered views, as 1,024 points, and as a colored scan."""

from pathlib import Path

import torch

from gensec.phy.channel import ChannelSettings
from gensec.reporting.html_report import write_run_report
from gensec.runs import fingerprints
from gensec.runs.codec_config import CodecConfig
from gensec.runs.records import POSE_RESTORED_STATUSES, read_report
from gensec.terminal import track_progress
from gensec_models.base.limits import POINT_CODEC_RATES
from gensec_models.images.files import write_png
from gensec_models.scenes.field import RadianceField
from gensec_models.scenes.lifting import sample_farthest_views
from gensec_models.scenes.reading import Scene
from gensec_models.scenes.rendering import render_field
from gensec_tools.scene.config import SceneLinkConfig
from gensec_tools.scene.evaluation import compute_surface_metrics
from gensec_tools.scene.extraction import CLOUD_NAME, FIELD_NAME
from gensec_tools.scene.step_cache import StepResult, StepValues, run_step
from gensec_tools.simulation import LoopbackConfig

RUN_DIRECTORY_NAME = "run"
"""The subdirectory of a link step that holds the received files and the run's report."""


def render_views(
    output_directory: Path, scene: Scene, object_step: StepResult, view_count: int, device: torch.device
) -> StepResult:
    """Run the step `views`, which renders the object from up to `view_count` widely spaced cameras of the scene."""

    def write_views(step_directory: Path) -> StepValues:
        field = RadianceField.load(object_step.directory / FIELD_NAME, device)
        views = sample_farthest_views(scene.views, view_count)
        for index, view in enumerate(track_progress("Rendering", views)):
            write_png(step_directory / f"{index:03d}.png", render_field(field, view.camera), view.camera)
        return {"views": len(views)}

    inputs = {"object": object_step.directory.name, "views": view_count}
    return run_step(output_directory, "views", inputs, write_views)


def _summarize_run(run_directory: Path, source_path: Path, metric_names: list[str]) -> StepValues:
    """Return a run's frame counts and total costs, with a received cloud's surface metrics or the mean first metric."""
    sent_frames = [frame for frame in read_report(run_directory).frames if frame.source]
    received_metrics = [
        frame.metrics for frame in sent_frames if frame.metrics and frame.status in POSE_RESTORED_STATUSES
    ]
    summary: StepValues = {
        "sent": len(sent_frames),
        "received": len(received_metrics),
        "symbols": sum(frame.rate or 0 for frame in sent_frames),
        "airtime_samples": sum(frame.airtime_samples or 0 for frame in sent_frames),
    }
    if source_path.name == CLOUD_NAME and sent_frames[0].status in POSE_RESTORED_STATUSES:
        summary |= compute_surface_metrics(source_path, run_directory / str(sent_frames[0].output))
    elif received_metrics and metric_names:
        name = metric_names[0]
        summary[name] = sum(metrics[name] or 0 for metrics in received_metrics) / len(received_metrics)
    return summary


def _run_link_step(
    output_directory: Path,
    step_name: str,
    source_path: Path,
    link: SceneLinkConfig,
    codec_config: CodecConfig,
    inputs: StepValues,
) -> StepResult:
    """Send the file or directory `source_path` through the simulated modem, as a step that also depends on `inputs`."""
    codec = codec_config.create_codec()

    def simulate_link(step_directory: Path) -> StepValues:
        loopback = LoopbackConfig(
            snr_db=str(link.snr_db), channel=ChannelSettings(kind=link.channel), coding=codec_config, seed=link.seed
        )
        # The simulation changes torch's number of threads, and the later steps need all of them.
        thread_count = torch.get_num_threads()
        sources = codec.read_sources([source_path])
        run_log = loopback.run_without_flowgraph(codec, sources, step_directory / RUN_DIRECTORY_NAME)
        write_run_report(run_log)
        torch.set_num_threads(thread_count)
        return _summarize_run(run_log.directory, source_path, run_log.get_metric_names())

    codec_hashes = {"model_sha256": codec.sha256, "codec_files": fingerprints.hash_codec(codec, codec_config.spec)}
    return run_step(output_directory, step_name, inputs | codec_hashes | link.model_dump(), simulate_link)


def send_views(
    output_directory: Path, views_step: StepResult, link: SceneLinkConfig, codec_spec: str, device_name: str
) -> StepResult:
    """Run the step `link`, which sends the rendered views with the image codec `codec_spec`."""
    codec_config = CodecConfig(spec=codec_spec, options={"device": device_name})
    inputs = {"views": views_step.directory.name, "codec": codec_spec}
    return _run_link_step(output_directory, "link", views_step.directory, link, codec_config, inputs)


def send_small_object(
    output_directory: Path, object_step: StepResult, link: SceneLinkConfig, device_name: str
) -> StepResult:
    """Run the step `cloud-link`, which sends 1,024 points of the object with the point codec at its highest rate."""
    codec_config = CodecConfig(options={"device": device_name}, rate=POINT_CODEC_RATES[-1])
    inputs = {"object": object_step.directory.name}
    cloud_path = object_step.directory / CLOUD_NAME
    return _run_link_step(output_directory, "cloud-link", cloud_path, link, codec_config, inputs)


def send_scan(
    output_directory: Path, object_step: StepResult, link: SceneLinkConfig, rate: int | None, device_name: str
) -> StepResult:
    """Run the step `scan-link`, which sends the whole colored cloud with the dense codec. A `rate` of None is auto."""
    codec_config = CodecConfig(spec="dense", options={"device": device_name}, rate=rate)
    inputs = {"object": object_step.directory.name, "rate": rate}
    cloud_path = object_step.directory / CLOUD_NAME
    return _run_link_step(output_directory, "scan-link", cloud_path, link, codec_config, inputs)
