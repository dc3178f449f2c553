"""Writes the self-contained report.html of runs, sweeps and scenes, and saves Matplotlib figures."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from gensec.reporting.text_report import (
    collect_warnings,
    format_frame_columns,
    format_frame_details,
    format_frame_name,
    format_scan_name,
    format_scan_summary,
    format_summary_line,
)
from gensec.reporting.viewer_data import STEPS_PER_RADIUS, ViewerData, build_viewer_data
from gensec.runs.output_paths import HTML_REPORT_FILE_NAME
from gensec.runs.records import POSE_RESTORED_STATUSES, FrameRecord, ScanRecord
from gensec.runs.run_log import RunLog
from gensec.terminal import print_info
from gensec_models.base.atomic import open_atomic, write_atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_FRAMES_WITH_IMAGES = 48
"""Only the images of the first frames are embedded, which limits the size of the page."""
_TRUETYPE_FONT_TYPE = 42
"""The value of Matplotlib's `pdf.fonttype` that embeds TrueType fonts."""


class Table(NamedTuple):
    """A table of formatted values, with an optional `note` that is shown below it."""

    column_titles: list[str]
    rows: list[list[str]]
    note: str = ""


class _ScanSection(NamedTuple):
    """What the template shows of a scan that was merged from tiles."""

    record: ScanRecord
    name: str
    summary: str
    viewer: ViewerData | None


class _FrameSection(NamedTuple):
    """What the template shows of a frame. `image_urls` is keyed by caption, and `values` by label."""

    record: FrameRecord
    name: str
    viewer: ViewerData | None
    image_urls: dict[str, str]
    values: dict[str, str]


def encode_data_url(image_path: Path) -> str:
    """Return a `data:` URL that embeds an image file. The MIME type is taken from the file's suffix."""
    image_format = image_path.suffix.removeprefix(".")
    return f"data:image/{image_format};base64,{b64encode(image_path.read_bytes()).decode()}"


def render_html_report(path: Path, title: str, **parts: Any) -> Path:
    """Write an HTML page that needs no network and no other file. All text is escaped.

    Args:
        path: The output file.
        title: The page's title and heading.
        **parts: The optional contents, in page order: `lines` (paragraphs), `figure` (a chart), `tables` (each a
            `Table`), `strips` (lists of images, by heading) and `footnotes` (paragraphs in small print). Each image
            is a result of `encode_data_url`. `write_run_report` passes further parts that describe a run.

    Returns:
        `path`.
    """
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("page.html").render(title=title, **parts)
    write_atomic(path, page.encode(errors="replace"))
    return path


def save_figure(figure: "Figure", path: Path, dpi: int = 130) -> None:
    """Save a Matplotlib figure in the format of the suffix. A PDF embeds TrueType fonts, as publishers require."""
    from matplotlib import rc_context

    with open_atomic(path) as file, rc_context({"pdf.fonttype": _TRUETYPE_FONT_TYPE}):
        figure.savefig(file, format=path.suffix.removeprefix("."), dpi=dpi)


def _encode_frame_images(frame: FrameRecord, run_directory: Path) -> dict[str, str]:
    """Return data URLs of a frame's sent and received objects, if they were saved as PNG."""
    file_names = {"sent": frame.reference, "received": frame.output}
    return {
        caption: encode_data_url(run_directory / name)
        for caption, name in file_names.items()
        if name and name.endswith(".png")
    }


def _generate_scan_sections(log: RunLog, section_count: int) -> Iterator[_ScanSection]:
    """Yield a section for each scan in `log`, for a page with `section_count` sections in total."""
    for scan in log.scans:
        yield _ScanSection(
            record=scan,
            name=format_scan_name(scan),
            summary=format_scan_summary(log, scan),
            viewer=build_viewer_data(scan, log.directory, section_count, is_pose_restored=True),
        )


def _generate_frame_sections(log: RunLog, section_count: int) -> Iterator[_FrameSection]:
    """Yield a section for each frame in `log`, for a page with `section_count` sections in total."""
    for index, frame in enumerate(log.frames):
        is_pose_restored = frame.status in POSE_RESTORED_STATUSES
        yield _FrameSection(
            record=frame,
            name=format_frame_name(frame),
            viewer=build_viewer_data(frame, log.directory, section_count, is_pose_restored=is_pose_restored),
            image_urls=_encode_frame_images(frame, log.directory) if index < _MAX_FRAMES_WITH_IMAGES else {},
            values=format_frame_columns(log, frame) | format_frame_details(log, frame),
        )


def write_run_report(log: RunLog) -> Path:
    """Write report.html in a run's directory, with a view of each sent and received object. Return its path."""
    skipped_file_lines = [f"Skipped {error_message}" for error_message in log.settings.get("skipped", ())]
    section_count = len(log.frames) + len(log.scans)
    return render_html_report(
        log.directory / HTML_REPORT_FILE_NAME,
        f"gensec {log.settings.get('command', '')}",
        lines=[format_summary_line(log), *collect_warnings(log), *skipped_file_lines],
        log=log,
        scan_sections=_generate_scan_sections(log, section_count),
        frame_sections=_generate_frame_sections(log, section_count),
        steps_per_radius=STEPS_PER_RADIUS,
    )


def report_flowgraph_run(log: RunLog) -> None:
    """Print a run's warnings and summary, write report.html, and print its path.

    The path is absolute, because the user may not know the working directory of GNU Radio Companion.
    """
    for line in (*collect_warnings(log), format_summary_line(log)):
        print_info(line)
    print_info(f"Report: {write_run_report(log).absolute()}")
