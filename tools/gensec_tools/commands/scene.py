"""The command `gensec scene`. Slow imports are inside the function, so that `--help` is fast."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gensec.phy.channel_models import ChannelModelName
from gensec_models.base.errors import InputError
from gensec_models.base.limits import MAX_COUNT_OPTION
from gensec_models.base.locks import lock_directory
from gensec_tools.commands import options

_prompt_option = options.make_panel_option_factory("Prompt")
_link_option = options.make_panel_option_factory("Link")
_metric_option = options.make_panel_option_factory("Metrics")


def run_scene_command(
    photos: Annotated[
        Path | None,
        Argument(metavar="[SCENE]", help="Read posed photos from this directory. Without it, a demo scene is used."),
    ] = None,
    out: Annotated[
        Path | None,
        options.make_output_option(
            "Write the results here, and reuse the finished steps that it holds.", "runs/scene-NAME"
        ),
    ] = None,
    until: Annotated[Literal["field", "object", "link", "scores"], Option(help="Stop after this step.")] = "scores",
    received: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Only reconstruct the object, from the views of this `rx` run."),
    ] = None,
    size: Annotated[int, Option(min=32, max=1024, help="Shrink the photos to this side length in pixels.")] = 256,
    steps: Annotated[
        int, Option(min=20, max=MAX_COUNT_OPTION, help="Fit each radiance field for this many steps.")
    ] = 600,
    point: Annotated[
        list[str] | None,
        _prompt_option("Select the object that contains this pixel. Repeat it for more pixels.", metavar="X,Y"),
    ] = None,
    text: Annotated[str | None, _prompt_option("Select the object that matches this description.")] = None,
    view: Annotated[
        str | None, _prompt_option("Apply the prompt to this photo.", metavar="NAME", show_default="the first photo")
    ] = None,
    choice: Annotated[int, _prompt_option("Use this one of the prompt's candidate masks.", min=1)] = 1,
    prompted_views: Annotated[int, _prompt_option("Segment this many photos to lift the mask to 3D.", min=1)] = 10,
    segmenter: Annotated[
        str, _prompt_option("Segment photos with this SAM or SAM 2 model.", metavar="NAME|DIR")
    ] = "facebook/sam2.1-hiera-tiny",
    detector: Annotated[
        str, _prompt_option("Find the object of --text with this OWL-ViT model.", metavar="NAME|DIR")
    ] = "google/owlvit-base-patch32",
    views: Annotated[int, _link_option("Render and send this many views of the object.", min=4)] = 48,
    codec: Annotated[
        str,
        _link_option(
            "Send the views with this image codec, such as ascm,share=0.3 or ascm,model=PATH.", metavar="SPEC"
        ),
    ] = "ascm",
    dense_rate: Annotated[
        int | None,
        _link_option("Send the object as a scan with this many real symbols.", min=256, max=10**6, show_default="auto"),
    ] = None,
    channel: Annotated[ChannelModelName, _link_option("Simulate this channel model.")] = "awgn",
    snr: Annotated[float, _link_option("Simulate this mean SNR (Es/N0).", metavar="DB", min=-30, max=60)] = 15,
    backbone: Annotated[
        str, _metric_option("Compare image features with this DINOv2 model.", metavar="NAME|DIR|none")
    ] = "facebook/dinov2-small",
    captioner: Annotated[
        str | None, _metric_option("Caption the views with this BLIP model, and compare them.", metavar="NAME|DIR")
    ] = None,
    embedder: Annotated[
        str, _metric_option("Compare captions with this BERT model.", metavar="NAME|DIR")
    ] = "google-bert/bert-base-uncased",
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Extract an object from photos, send it over the simulated link, and reconstruct it in 3D."""
    from gensec_models.base.schema import validate_settings
    from gensec_tools.scene.config import SceneConfig

    if received and photos:
        raise InputError(f"--received uses only the received views; omit the scene {photos}, or omit --received")
    values = {
        "image_size": size,
        "fitting": {"steps": steps, "seed": seed},
        "prompt": {
            "view": view,
            "points": [coordinates.split(",") for coordinates in point or ()],
            "text": text,
            "choice": choice,
            "prompted_views": prompted_views,
            "segmenter": segmenter,
            "detector": detector,
        },
        "view_count": views,
        "codec": codec,
        "dense_rate": dense_rate,
        "link": {"channel": channel, "snr_db": snr, "seed": seed},
        "metric_models": {
            "backbone": None if backbone == "none" else backbone,
            "captioner": captioner,
            "embedder": embedder,
        },
        "last_step": until,
    }
    config = validate_settings(SceneConfig, values, "scene")
    scene_name = (received or photos or Path("demo")).resolve().stem
    output_directory = lock_directory(out or Path("runs", f"scene-{scene_name}"))

    from gensec_tools.scene.pipeline import run_receiver, run_scene

    if received:
        run_receiver(received, output_directory, config, device)
    else:
        run_scene(photos, output_directory, config, device)
