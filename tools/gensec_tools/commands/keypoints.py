"""The `gensec keypoints` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gensec.runs.output_paths import create_run_directory
from gensec.terminal import print_info
from gensec_models.base.atomic import write_json
from gensec_models.base.errors import InputError
from gensec_tools.commands import options

app = typer.Typer(help="Build a keypoint store from a few labeled shapes, and detect keypoints with it.")


@app.command("build")
def build_keypoint_store(
    directory: Annotated[
        Path,
        options.make_directory_argument(
            "The labeled shapes: KeypointNet, or files CLASS/NAME.ply with a NAME.json beside each."
        ),
    ],
    store_path: Annotated[Path, Argument(metavar="STORE", help="The .safetensors file to create.")],
    shots: Annotated[int, Option(min=1, help="The number of labeled shapes to use from each class.")] = 3,
    backbone: Annotated[
        str, Option(metavar="NAME|DIR", help="The DINOv2 model that computes image features.")
    ] = "facebook/dinov2-small",
    views: options.Views = options.DEFAULT_VIEW_COUNT,
    device: options.Device = "auto",
) -> None:
    """Build a keypoint store from a few labeled shapes of each class."""
    if store_path.exists() or not store_path.absolute().parent.is_dir():
        raise InputError(f"{store_path}: the store must be a new file in an existing directory")

    from gensec_models.keypoints.detector import build_store
    from gensec_models.keypoints.features import Backbone
    from gensec_models.keypoints.labels import iterate_labeled_shapes

    labeled_shapes = list(iterate_labeled_shapes(directory, shots))
    store = build_store(labeled_shapes, Backbone(backbone, device), views)
    store.save(store_path)
    for class_name, class_entry in store.classes.items():
        print_info(f"{class_name}: {len(class_entry.names)} keypoints from {len(class_entry.summaries)} shapes")


@app.command("detect")
def detect_keypoints(
    store_path: Annotated[Path, Argument(metavar="STORE", help="A store from `gensec keypoints build`.")],
    files: options.Files = None,
    output_directory: options.Out = None,
    views: options.Views = options.DEFAULT_VIEW_COUNT,
    photos: options.Photos = None,
    columns: options.Columns = None,
    device: options.Device = "auto",
) -> None:
    """Detect each point cloud's class and keypoints, and write them to keypoints.json in the cloud's coordinates."""
    from gensec_models.clouds.modality import Clouds
    from gensec_models.keypoints.detector import Detector
    from gensec_tools.commands import codec_setup, input_files, run_results

    codec_setup.check_photos_option(store_path, photos, files)
    run_directory = create_run_directory(output_directory, "keypoints")
    sources, read_errors = input_files.read_sources(Clouds(columns=columns), files)
    detector = Detector(store_path, views, photos, device)
    detections = []
    for source in sources:
        class_name, point_indices = detector.detect(source.points)
        keypoint_names = detector.store.classes[class_name].names
        coordinates_by_name = dict(zip(keypoint_names, source.points[point_indices].tolist(), strict=True))
        detections.append({"source": str(source.path), "class": class_name, "keypoints": coordinates_by_name})
        print_info(f"{source.path.name}: {class_name}, {len(coordinates_by_name)} keypoints")
    output_path = run_directory / "keypoints.json"
    write_json(output_path, {"clouds": detections})
    print_info(f"Keypoints: {output_path}")
    run_results.exit_on_input_errors(read_errors)
