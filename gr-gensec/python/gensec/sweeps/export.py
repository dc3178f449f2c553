"""Writing a chart's files: figures, tables in Markdown, LaTeX and CSV, and an HTML report."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gensec.reporting.html_report import Table, encode_data_url, render_html_report, save_figure
from gensec.runs.scoring import write_csv
from gensec.sweeps import tabulation
from gensec.sweeps.chart import Chart
from gensec.sweeps.figure import FigureWidth, draw_figure
from gensec.sweeps.journal import ResumableSweep
from gensec.sweeps.points import SweepPoint
from gensec.sweeps.traces import RESULTS_NAME, Trace, parse_traces, serialize_results
from gensec_models.base.atomic import write_atomic, write_json

_PNG_DOTS_PER_INCH = 200
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "[": "{[}",
        "*": "{*}",
        **{character: "\\" + character for character in "&%$#_{}"},
    }
)
_MINUS_SIGN_PATTERN = re.compile(r"(?<![\w-])-(?=\d)")
"""A hyphen that begins a negative number."""
_METHOD_FOOTNOTE = (
    "The metrics of a failed frame are those of its codec's placeholder object, such as a solid ball for a point "
    "cloud. At symbol level, the header always arrives and the receiver knows the channel."
)


def _collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace, including line breaks, with one space."""
    return " ".join(text.split())


def format_markdown_table(table: Table) -> str:
    """Return the titles and rows of `table` in Markdown, without its note."""
    separator_row = ["---"] * len(table.column_titles)
    lines = []
    for row in (table.column_titles, separator_row, *table.rows):
        cells = [_collapse_whitespace(cell.replace("|", r"\|")) for cell in row]
        lines.append("| " + " | ".join(cells) + " |\n")
    return "".join(lines)


def _escape_latex(text: str) -> str:
    """Escape LaTeX's special characters, and typeset the sign of a negative number as a minus."""
    return _MINUS_SIGN_PATTERN.sub("$-$", _collapse_whitespace(text).translate(_LATEX_ESCAPES))


def _format_latex_row(cells: Sequence[str]) -> str:
    """Return one row of a LaTeX tabular environment."""
    return " & ".join(_escape_latex(cell) for cell in cells) + r" \\"


def format_latex_table(table: Table, caption: str) -> str:
    """Return `table` as a page-wide LaTeX table, which needs the packages booktabs and adjustbox."""
    label_column_count = 2 if table.column_titles[1] == "codec" else 1
    alignments = "l" * label_column_count + "r" * (len(table.column_titles) - label_column_count)
    lines = [
        r"\begin{table*}\centering",
        rf"\caption{{{_escape_latex(caption)} {_escape_latex(table.note)}}}",
        rf"\begin{{adjustbox}}{{max width=\textwidth}}\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _format_latex_row(table.column_titles),
        r"\midrule",
        *(_format_latex_row(row) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}\end{adjustbox}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _make_csv_row(chart: Chart, trace: Trace, point: SweepPoint) -> dict[str, Any]:
    """Flatten a point into the columns of results.csv, including its paired difference to the first curve."""
    unmeasured_field = "decode_ms" if chart.is_over_radios else "tx_gain_db"
    omitted_fields = {"curve", "mean", "half_width", "by_object", unmeasured_field}
    label_column = "codec" if trace.curve.codec else "estimator"
    row: dict[str, Any] = {label_column: trace.label}
    row |= {name: value for name, value in asdict(point).items() if name not in omitted_fields}
    row |= point.mean
    row |= {f"{name}_half_width": half_width for name, half_width in point.half_width.items()}
    difference = tabulation.compute_paired_difference(chart, trace, point)
    if difference is not None:
        row[f"{chart.metric_name}_difference"] = difference.mean
        row[f"{chart.metric_name}_difference_half_width"] = difference.half_width
    return row


def _write_points_csv(chart: Chart, path: Path) -> None:
    """Write one row for each point of each trace."""
    rows = [_make_csv_row(chart, trace, point) for trace in chart.traces for point in trace.points]
    column_names = list(dict.fromkeys(name for row in rows for name in row))
    write_csv(path, column_names, rows)


def write_chart(chart: Chart, output_directory: Path, width: FigureWidth | None = None) -> Path:
    """Write a chart's figures, tables and HTML report to `output_directory`, and return the report's path."""
    png_path = output_directory / "figure.png"
    save_figure(draw_figure(chart, width), png_path, dpi=_PNG_DOTS_PER_INCH)
    save_figure(draw_figure(chart, width, with_caption=False), output_directory / "figure.pdf")
    _write_points_csv(chart, output_directory / "results.csv")

    comparisons = [tabulation.tabulate_differences(chart), tabulation.tabulate_bd_rates(chart)]
    comparisons = [table for table in comparisons if table.rows]
    tables = [tabulation.tabulate_means(chart, with_intervals=True), *comparisons]
    latex_tables = [format_latex_table(table, f"{chart.title}. {chart.conditions_caption}") for table in tables]
    file_contents = {
        "table.md": format_markdown_table(tabulation.tabulate_means(chart)),
        "comparison.md": "\n".join(f"{table.note}\n\n{format_markdown_table(table)}" for table in comparisons),
        "table.tex": "% \\usepackage{booktabs,adjustbox}\n" + "\n".join(latex_tables),
    }
    for file_name, text in file_contents.items():
        write_atomic(output_directory / file_name, text.encode(errors="replace"))

    return render_html_report(
        output_directory / "report.html",
        chart.title,
        figure=encode_data_url(png_path),
        tables=tables,
        footnotes=[_METHOD_FOOTNOTE, *(f"{trace.label}: {trace.provenance}" for trace in chart.traces)],
    )


def write_sweep_results(
    measured_sweep: ResumableSweep, output_directory: Path, width: FigureWidth | None = None
) -> Chart:
    """Write results.json and the files of `write_chart` for a sweep that has run, and return its chart."""
    results = serialize_results(measured_sweep)
    write_json(output_directory / RESULTS_NAME, results)
    chart = Chart(parse_traces(results))
    write_chart(chart, output_directory, width)
    return chart
