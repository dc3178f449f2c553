"""The `gensec bench` commands, which measure the results in the manual."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gensec.terminal import print_info
from gensec_models.base.errors import InputError
from gensec_models.base.limits import MAX_REFINEMENT_STEPS
from gensec_tools.commands import options

app = typer.Typer(help="Measure the results in the manual on this machine.")

_DatasetDirectory = Annotated[Path, Option("--data", metavar="DIR", help="A data set that `gensec data` wrote.")]
_Split = Annotated[Literal["val", "test"], Option(help="The part of the data set to evaluate.")]
_SnrDb = Annotated[float, Option("--snr", metavar="DB", help="The channel's SNR in dB.")]


@app.command("modem")
def benchmark_modem(
    part: Annotated[
        Literal["all", "airtime", "links", "peak", "hostile", "measured", "false-alarms", "speed"],
        Option(help="The table to measure. `hostile` has interference, echoes and fast fading."),
    ] = "all",
    burst_count: Annotated[int, Option("--bursts", min=1, max=10**6, help="The bursts for each row.")] = 1000,
    rate: Annotated[int, Option(min=32, max=131_072, help="The real symbols in each burst.")] = 1024,
    noise_duration_s: Annotated[
        float, Option("--noise-s", min=1, max=1e6, help="The seconds of noise to search for false alarms.")
    ] = 600,
    capture_path: Annotated[
        Path | None, Option("--capture", exists=True, help="A file of unsigned 8-bit I/Q to search for false alarms.")
    ] = None,
    measurement_directory: Annotated[
        Path | None, Option("--air", exists=True, help="A directory of measured channels, amplifiers and signals.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Measure the modem's airtime, detection, loss, peak power, false alarms and speed. It takes about 15 minutes."""
    from gensec_tools.bench.modem import MODEM_BENCHMARKS, ModemBenchmarkSettings

    settings = ModemBenchmarkSettings(burst_count, rate, noise_duration_s, capture_path, measurement_directory, seed)
    for name, run_benchmark in MODEM_BENCHMARKS.items():
        if part in ("all", name):
            run_benchmark(settings)


@app.command("codec")
def benchmark_point_codec_speed(model: options.Model = "default") -> None:
    """Time each stage and sampler of the point codec on each device, and the whole loopback."""
    from gensec_tools.bench.point_codec import measure_point_codec_speed

    measure_point_codec_speed(model)


@app.command("device")
def benchmark_device(
    workload_names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="What to run, such as dense or train-paper.", show_default="all"),
    ] = None,
    device: options.Device = "cuda",
    step_count: Annotated[int, Option("--steps", min=1, max=1000, help="The steps in each phase of a recipe.")] = 3,
) -> None:
    """Run every model and a few steps of every recipe on the GPU, and compare results and times with the CPU's."""
    from gensec_tools.bench.device_comparison import compare_devices

    failed_names = compare_devices(device, workload_names or (), step_count)
    if failed_names:
        print_info(f"Failed: {', '.join(failed_names)}")
        raise typer.Exit(1)


@app.command("quality")
def benchmark_point_codec_quality(
    data_directory: _DatasetDirectory,
    split: _Split = "val",
    model: options.Model = "default",
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Measure the point codec's CD over rate and SNR, for degraded inputs, for each sampler, and with fixed gates."""
    from gensec_models.clouds.dataset import load_split
    from gensec_tools.bench.point_codec import measure_point_codec_quality

    measure_point_codec_quality(model, device, load_split(data_directory, split).clouds, seed)


@app.command("surfaces")
def benchmark_surfaces(
    mesh_directory: Annotated[Path, Argument(exists=True, file_okay=False, help="Meshes that training has not seen.")],
    surface: Annotated[str, Option(metavar="auto|PATH", help="A surface model for the weights `default`.")] = "auto",
    refine_steps: Annotated[
        int, Option("--refine", min=0, max=MAX_REFINEMENT_STEPS, help="The refinement steps in the refined row.")
    ] = 40,
    seed: options.Seed = 0,
) -> None:
    """Measure what symbol fitting, diffusion, refinement and rotation gain in the point codec's surface CD."""
    from gensec_tools.bench.surface_quality import measure_surface_quality

    measure_surface_quality(mesh_directory, surface, refine_steps, seed)


@app.command("masking")
def benchmark_masking(
    models: Annotated[list[str], Argument(help="Weights of the point codec, by name or path.")],
    data_directory: _DatasetDirectory,
    split: _Split = "val",
    seed: options.Seed = 0,
) -> None:
    """Measure whether keypoints help when patches are masked, or when half of the object is missing."""
    from gensec_models.clouds.dataset import load_split
    from gensec_tools.bench.keypoint_masking import measure_masking

    measure_masking(models, load_split(data_directory, split).clouds, seed)


@app.command("files")
def benchmark_files(
    point_count: Annotated[
        int, Option("--points", min=10_240, max=100_000_000, help="The points in the larger file.")
    ] = 10_000_000,
    suffixes: Annotated[
        list[str] | None, Option("--kind", help="A format such as ply or laz. It may be repeated.", show_default="all")
    ] = None,
) -> None:
    """Measure the time and memory to load a large file of each format, and one a tenth its size."""
    from gensec_tools.bench.large_files import measure_file_loading

    measure_file_loading(point_count, suffixes)


@app.command("tiles")
def benchmark_tiles(
    file: Annotated[Path, Argument(help="A large point cloud.")],
    tiles: options.Tiles = 32,
    rate: Annotated[int, Option(help="The real symbols for each tile.")] = 1024,
    snr_db: _SnrDb = 15,
    model: options.Model = "default",
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Measure a cloud's CD through the loopback as one frame and in tiles, against 1,024 points for each tile."""
    from gensec.runs.codec_config import CodecConfig
    from gensec_tools.bench.tiles import measure_tile_gain
    from gensec_tools.simulation import LoopbackConfig

    coding = CodecConfig(options={"model": model, "device": device}, rate=rate)
    measure_tile_gain(file, tiles, LoopbackConfig(snr_db=str(snr_db), coding=coding, seed=seed))


@app.command("scans")
def benchmark_scans(
    part: Annotated[
        Literal["gpcc", "geometry", "colour", "mismatch", "fading", "lidar", "surfaces", "picture"],
        Argument(help="The table to measure. `picture` draws scan.png."),
    ],
    data_directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="The four test clouds, LiDAR sweeps or meshes.")
    ],
    model: options.Model = "dense",
    table_path: Annotated[Path, Option("--table", help="G-PCC's rate points, which the part `gpcc` writes.")] = Path(
        "runs/gpcc.csv"
    ),
    tmc3_program: Annotated[str, Option("--tmc3", metavar="PROGRAM", help="G-PCC's reference software.")] = "tmc3",
) -> None:
    """Measure the dense codec's quality through the modem, beside G-PCC and Draco."""
    from gensec_tools.bench.scan_quality import SCAN_BENCHMARKS, ScanBenchmarkSettings

    SCAN_BENCHMARKS[part](ScanBenchmarkSettings(data_directory, model, table_path, tmc3_program))


@app.command("scan-speed")
def benchmark_scan_speed(
    files: Annotated[list[Path] | None, Argument(help="The scans to code.")] = None,
    rate: Annotated[
        int | None, Option(min=256, max=10**6, help="The real symbols for each scan.", show_default="auto")
    ] = None,
    terrain_point_count: Annotated[
        int, Option("--terrain", min=0, max=10**8, help="Also a synthetic scan of so many points, and one of a tenth.")
    ] = 0,
    model: options.Model = "dense",
) -> None:
    """Measure the dense codec's time and memory on one core, at an SNR of 10 dB."""
    from gensec_tools.bench.scan_speed import measure_dense_codec_speed

    if not (files or terrain_point_count):
        raise InputError("bench scan-speed has no input; give scan files, or --terrain POINTS")
    measure_dense_codec_speed(files or [], rate, terrain_point_count, model)


@app.command("protection")
def benchmark_fec() -> None:
    """Measure the FEC's gap to capacity, its block error rate and its decoding speed."""
    from gensec_tools.bench.scan_speed import measure_fec_efficiency

    measure_fec_efficiency()


@app.command("keypoints")
def benchmark_keypoints(
    dataset_directory: Annotated[Path, Argument(exists=True, file_okay=False, help="KeypointNet, or a part of it.")],
    category: Annotated[str, Option(help="The object category to evaluate.")] = "airplane",
    max_shape_count: Annotated[int, Option("--shapes", min=4, help="The largest number of shapes to use.")] = 50,
    views: options.Views = 10,
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Measure the IoU of keypoints detected from three labeled shapes, beside two trivial methods."""
    from gensec_tools.bench.keypoint_iou import measure_keypoint_iou

    measure_keypoint_iou(dataset_directory, category, max_shape_count, views, device, seed)


@app.command("results")
def rebuild_results(
    data: Annotated[Path, Option(exists=True, file_okay=False, help="A data set with a test split.")],
    keypointnet: Annotated[Path, Option(exists=True, file_okay=False, help="KeypointNet, or its airplanes.")],
    images: Annotated[Path, Option("--pictures", exists=True, file_okay=False, help="The Kodak images.")],
    scans: Annotated[Path, Option(exists=True, file_okay=False, help="The four test clouds.")],
    sweep_names: Annotated[
        list[str] | None,
        Option("--only", metavar="SWEEP", help="A sweep to rebuild. It may be repeated.", show_default="all"),
    ] = None,
    page: Annotated[Path, Option(exists=True, help="The results pages to update.")] = Path("docs/results"),
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Where the sweeps are written. Unfinished ones there are resumed.")
    ] = Path("runs/results"),
) -> None:
    """Rebuild the figures and tables of the manual's results that come from sweeps."""
    from gensec_tools.bench.results_page import EvaluationDatasets, rebuild_results_page

    datasets = EvaluationDatasets(data, keypointnet, images, scans)
    rebuild_results_page(page, datasets, output_directory, sweep_names or ())


@app.command("intervals")
def benchmark_intervals(
    sweep_directories: Annotated[list[Path], Argument(exists=True, help="Finished sweeps of many objects.")],
    trial_count: Annotated[
        int, Option("--trials", min=10, max=10**6, help="The random samples for each sweep point and sample size.")
    ] = 500,
) -> None:
    """Measure how often the 95% confidence interval from a few objects contains the mean of all."""
    from gensec_tools.bench.coverage import measure_coverage

    measure_coverage(sweep_directories, trial_count)


@app.command("images")
def benchmark_images(
    image_directory: Annotated[Path, Argument(exists=True, help="The images to send.")],
    model: Annotated[str, Option(metavar="ascm|PATH", help="Weights of the image codec.")] = "ascm",
    snr_db: _SnrDb = 10,
    max_image_count: Annotated[int, Option("--most", min=1, help="The largest number of images to use.")] = 24,
) -> None:
    """Measure the image codec's PSNR against channel uses, with its feature mask and without."""
    from gensec_tools.bench.image_quality import measure_image_quality

    measure_image_quality(image_directory, model, snr_db, max_image_count)


@app.command("masks")
def benchmark_masks(
    mask_directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="The directory masks/ of a scene's object step.")
    ],
    truth_directory: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Ground-truth masks that are named like the photos.")
    ],
    prompted_photo: Annotated[
        str, Option("--prompted", metavar="NAME", help="The photo that had the prompt, which is skipped.")
    ] = "",
) -> None:
    """Measure the IoU of an extracted object's masks with the ground truth."""
    from gensec_tools.bench.image_quality import compute_mask_ious

    ious = compute_mask_ious(mask_directory, truth_directory, [prompted_photo])
    print_info(f"IoU over {len(ious)} views: mean {sum(ious) / len(ious):.3f}, lowest {min(ious):.3f}")


@app.command("film")
def record_demo_animation(
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The GIF to write.")] = Path(
        "docs/images/demo.gif"
    ),
) -> None:
    """Record the README's animation from the demo's window."""
    from gensec_tools.bench.demo_recorder import record_demo

    record_demo(output_path)
