"""The point codec's surfaces, scored against dense samples of the meshes that were sent: `gensec bench surfaces`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gensec.runs.codec_evaluator import CodecEvaluator
from gensec.terminal import print_table, track_progress
from gensec_models.base.arrays import FloatArray
from gensec_models.base.medium import find_files
from gensec_models.clouds.files import SCAN_MESH_SAMPLE_COUNT, SUFFIXES, read_points
from gensec_models.clouds.metrics import F_SCORE_DISTANCE
from gensec_models.clouds.modality import Clouds
from gensec_models.clouds.nearest import build_kd_tree, query_nearest_distances
from gensec_models.nn.layers import zero_init
from gensec_models.pointcodec.codec import PointCodec

SURFACE_POINT_COUNT = 16_384

_RATES_AND_SNRS_DB = ((256, 10), (1024, 10), (1024, 20), (1024, 0), (1024, -10))
_DIFFUSION_STEP_COUNTS = (1, 2, 4, 8)
_DIFFUSION_STUDY_RATE = 1024
_DIFFUSION_STUDY_SNR_DB = 10
_COVERAGE_SAMPLE_COUNT = 25_000


class ReferenceSurface:
    """250,000 random samples of a mesh, against which decoded clouds are scored. Distances are in its radius."""

    def __init__(self, mesh_path: Path) -> None:
        points = read_points(mesh_path, SCAN_MESH_SAMPLE_COUNT)
        self._tree = build_kd_tree(points)
        self._radius = np.linalg.norm(points - points.mean(0), axis=1).max()
        self._coverage_samples = np.random.default_rng(0).permutation(points)[:_COVERAGE_SAMPLE_COUNT].copy()

    def compute_distances(self, cloud: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the distances from the cloud to the surface, and from a tenth of its samples to the cloud."""
        to_surface = query_nearest_distances(self._tree, cloud)
        from_surface = query_nearest_distances(build_kd_tree(cloud), self._coverage_samples)
        return to_surface / self._radius, from_surface / self._radius

    def compute_chamfer_distance(self, cloud: FloatArray) -> float:
        """Return the surface CD: the sum of the mean squared distances in both directions."""
        return float(sum(np.mean(distances**2) for distances in self.compute_distances(cloud)))


def _compute_cloud_statistics(reference: ReferenceSurface, cloud: FloatArray) -> list[float]:
    """Return both terms of the surface CD in thousandths, the percentage of stray points, and the unevenness.

    The unevenness is the coefficient of variation of the distances between nearest neighbors.
    """
    to_surface, from_surface = reference.compute_distances(cloud)
    neighbor_distances = build_kd_tree(cloud).query(cloud, 2)[0][:, 1]
    return [
        1e3 * float(np.mean(to_surface**2)),
        1e3 * float(np.mean(from_surface**2)),
        100 * float(np.mean(to_surface > F_SCORE_DISTANCE)),
        float(neighbor_distances.std() / neighbor_distances.mean()),
    ]


class _SurfaceBenchmark:
    """The meshes of one run of the benchmark, upright and randomly rotated, with their reference surfaces."""

    def __init__(self, mesh_directory: Path, surface_model: str, seed: int) -> None:
        paths = find_files([mesh_directory], SUFFIXES)
        self._surface_model = surface_model
        self._seed = seed
        self._sources = Clouds().read_sources(paths)
        self._references = [ReferenceSurface(path) for path in paths]
        self._rotations = Rotation.random(len(paths), seed).as_matrix()
        self._rotated_sources = [
            replace(source, item=source.item @ rotation, original=source.original @ rotation)
            for source, rotation in zip(self._sources, self._rotations, strict=True)
        ]

    def _create_codec(self, **overrides: Any) -> PointCodec:
        options: dict[str, Any] = {"points": SURFACE_POINT_COUNT, "seed": self._seed, "surface": self._surface_model}
        return PointCodec(**(options | overrides))

    def _create_local_plane_evaluator(self) -> CodecEvaluator:
        """Return the default encoder with a receiver that has no surface model, and so upsamples on local planes."""
        return CodecEvaluator(self._create_codec(), self._sources, decoder_codec=self._create_codec(surface="off"))

    def _transmit_meshes(
        self, evaluator: CodecEvaluator, rate: int, snr_db: float
    ) -> Iterator[tuple[ReferenceSurface, FloatArray]]:
        """Yield each reference surface with the cloud that was decoded for it, rotated back if need be."""
        entries = evaluator.evaluate_awgn(rate, snr_db, seed=self._seed)
        for reference, rotation, entry in zip(self._references, self._rotations, entries, strict=True):
            cloud = np.asarray(entry.received)
            yield reference, cloud @ rotation.T if evaluator.sources is self._rotated_sources else cloud

    def print_chamfer_distances(self, refine_steps: int) -> None:
        """Print the surface CD without the surface model, with it, with refinement, and for rotated objects."""
        evaluators = {
            "--surface off": CodecEvaluator(self._create_codec(surface="off"), self._sources),
            "--surface off at the receiver alone": self._create_local_plane_evaluator(),
            "default": CodecEvaluator(self._create_codec(), self._sources),
        }
        if refine_steps > 0:
            refining_codec = self._create_codec(refine=refine_steps)
            evaluators[f"--refine {refine_steps}"] = CodecEvaluator(refining_codec, self._sources)
        evaluators["default, objects rotated at random"] = CodecEvaluator(self._create_codec(), self._rotated_sources)

        rows = []
        for label, evaluator in track_progress("Measuring", list(evaluators.items())):
            row = [label]
            for rate, snr_db in _RATES_AND_SNRS_DB:
                results = self._transmit_meshes(evaluator, rate, snr_db)
                mean_cd = np.mean([reference.compute_chamfer_distance(cloud) for reference, cloud in results])
                row.append(f"{1e3 * mean_cd:.3f}")
            rows.append(row)
        column_titles = [f"{rate}, {snr_db} dB" for rate, snr_db in _RATES_AND_SNRS_DB]
        print_table([f"surface CD e-3, {len(self._sources)} meshes", *column_titles], rows)

    def print_diffusion_study(self) -> None:
        """Print how the number of diffusion steps changes accuracy, coverage, stray points and evenness."""
        zero_step_codec = self._create_codec()
        assert zero_step_codec.surface is not None
        zero_init(zero_step_codec.surface.decoder.denoiser)
        evaluators = {
            "local planes": self._create_local_plane_evaluator(),
            "0": CodecEvaluator(zero_step_codec, self._sources),
        }
        for step_count in _DIFFUSION_STEP_COUNTS:
            evaluators[str(step_count)] = CodecEvaluator(self._create_codec(steps=step_count), self._sources)

        rows = []
        for label, evaluator in evaluators.items():
            results = self._transmit_meshes(evaluator, _DIFFUSION_STUDY_RATE, _DIFFUSION_STUDY_SNR_DB)
            means = np.mean([_compute_cloud_statistics(reference, cloud) for reference, cloud in results], 0)
            rows.append([label, *(f"{mean:.3f}" for mean in means)])
        first_title = f"steps, at rate {_DIFFUSION_STUDY_RATE} and {_DIFFUSION_STUDY_SNR_DB} dB"
        print_table([first_title, "to the surface", "from the surface", "strays, %", "unevenness"], rows)


def measure_surface_quality(mesh_directory: Path, surface_model: str, refine_steps: int, seed: int) -> None:
    """Print the surface CD of each encoder and decoder variant, and the effect of the diffusion steps."""
    benchmark = _SurfaceBenchmark(mesh_directory, surface_model, seed)
    benchmark.print_chamfer_distances(refine_steps)
    benchmark.print_diffusion_study()
