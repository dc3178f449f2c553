import pytest

from gensec.sweeps.chart import Chart
from gensec.sweeps.export import write_chart


@pytest.fixture(scope="module")
def chart_directory(make_trace, tmp_path_factory):
    """The files of a chart whose title and labels contain Markdown, LaTeX and HTML syntax."""
    output_directory = tmp_path_factory.mktemp("chart") / "out"
    write_chart(Chart([make_trace(r"a_b | \input{x} $ <i>"), make_trace("-3 dB")]), output_directory)
    return output_directory


def test_pdf_embeds_truetype_fonts(chart_directory):
    pdf = (chart_directory / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.parametrize("expected", [r"a\_b $|$ \textbackslash{}input\{x\} \$", r"50\% \&", "$-$3 dB", r"$\pm$"])
def test_latex_table_escapes_special_characters(chart_directory, expected):
    assert expected in (chart_directory / "table.tex").read_text()


def test_html_report_escapes_tags(chart_directory):
    html = (chart_directory / "report.html").read_text()
    assert "<b>" not in html
    assert "<i>" not in html
    assert "&lt;i&gt;" in html


def test_markdown_table_escapes_the_column_separator(chart_directory):
    assert r"a_b \| " in (chart_directory / "table.md").read_text()
