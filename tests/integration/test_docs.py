"""The manual's examples run as they are written, and its links resolve."""

import json
import re
import shlex
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from gensec.sweeps.config import BUNDLED_SWEEP_DIRECTORY, load_sweep_config
from support import REPOSITORY_ROOT, load_report, run_cli, run_process
from virtual_radio.harness import USRP

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.rglob("*.md"))]
# Fewer steps than the tutorial's default, but enough for the model's quality to rise with the SNR.
DEEP_JSCC_STEP_COUNT = 400
# The number that each example of tutorials/python.md prints, by the heading above it.
EXPECTED_PYTHON_OUTPUTS = {
    # These three are the outputs of release 0.3.0. The dense codec uses bfloat16 on processors that have it.
    "Run a whole link": pytest.approx(0.002909, rel=0.01),
    "Call the point codec and the modem step by step": pytest.approx(0.002047, rel=0.01),
    "Encode and decode a scan": pytest.approx(0.4245, rel=0.02),
    # The LMMSE error in Rayleigh fading is exp(1 / snr) * E1(1 / snr) / snr. Its standard error here is 0.006.
    "Train through a fading channel": pytest.approx(0.2015, abs=0.02),
    # The 72 bits of the message take 113 real symbols.
    "Use the channel code alone": pytest.approx(72 / 113),
    # This is the output of release 0.3.0. WebP's encoder differs between library versions.
    "Use a baseline's compressor alone": pytest.approx(0.9597, rel=0.01),
}

# Tests in one xdist group run on one worker, so their module-scoped fixture runs once.
deep_jscc_group = pytest.mark.xdist_group("deep_jscc_tutorial")
own_codec_group = pytest.mark.xdist_group("own_codec_tutorial")


def read_page(page_name):
    return (DOCS_DIRECTORY / page_name).read_text()


def find_code_blocks(markdown, language):
    return re.findall(f"```{language}\n(.*?)```", markdown, re.DOTALL)


def read_commands(page_name):
    """Return the argument list of each line in the page's shell blocks."""
    script = "".join(find_code_blocks(read_page(page_name), "sh"))
    return [shlex.split(line, comments=True) for line in script.splitlines()]


def run_documented_command(command, *extra_arguments):
    """Run a `./gensec` or `.venv/bin/python` command with the Python of this test session."""
    program, *arguments = command
    if program == "./gensec":
        run_cli(*arguments, *extra_arguments)
    else:
        assert program == ".venv/bin/python"
        run_process(sys.executable, *arguments, *extra_arguments)


def make_tutorial_directory(tmp_path_factory):
    """Return an empty directory in which the tutorials' relative paths to examples/ resolve."""
    directory = tmp_path_factory.mktemp("tutorial")
    (directory / "examples").symlink_to(REPOSITORY_ROOT / "examples")
    return directory


def read_sweep_results(sweep_directory):
    return json.loads((sweep_directory / "results.json").read_text())


def read_psnr_curves_db(tutorial_directory):
    """Return the DeepJSCC tutorial's mean PSNRs, shape (2, snr_count): the example model's, then WebP's."""
    points = read_sweep_results(tutorial_directory / "figure")["points"]
    return np.array([point["mean"]["psnr_db"] for point in points]).reshape(2, -1)


def read_log_mse_curve(sweep_directory):
    """Return the SNRs in dB of a sweep with one curve, and the logarithm of the mean squared error at each."""
    points = read_sweep_results(sweep_directory)["points"]
    snrs_db = np.array([point["snr_db"] for point in points])
    log_mses = np.log([point["mean"]["mse"] for point in points])
    return snrs_db, log_mses


def read_python_examples():
    """Return the programs of tutorials/python.md by the heading of their section."""
    examples = {}
    for section in read_page("tutorials/python.md").split("\n## ")[1:]:
        heading = section.splitlines()[0]
        (examples[heading],) = find_code_blocks(section, "python")
    return examples


def read_prose(page_path):
    """Return a page's Markdown without its fenced code blocks, whose comments look like headings."""
    return re.sub("```.*?```", "", page_path.read_text(), flags=re.DOTALL)


def read_anchors(page_path):
    """Return the anchors that GitHub generates for a page's headings."""
    headings = re.findall("^#+ (.*)", read_prose(page_path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def deep_jscc_directory(tmp_path_factory):
    """The directory in which the DeepJSCC tutorial's training and sweep have run."""
    directory = make_tutorial_directory(tmp_path_factory)
    training_command, sweep_command, _ = read_commands("tutorials/deep-jscc.md")
    with chdir(directory):
        run_documented_command(training_command, DEEP_JSCC_STEP_COUNT)
        run_documented_command(sweep_command, "--frames", 1)
    return directory


@pytest.fixture(scope="module")
def own_codec_directory(tmp_path_factory):
    """The directory in which all commands of the codec tutorial have run."""
    directory = make_tutorial_directory(tmp_path_factory)
    with chdir(directory):
        for command in read_commands("tutorials/own-codec.md"):
            run_documented_command(command)
    return directory


def test_the_deep_jscc_listing_equals_the_example_file():
    (listing,) = find_code_blocks(read_page("tutorials/deep-jscc.md"), "python")
    assert listing == (REPOSITORY_ROOT / "examples/my_jscc.py").read_text()


def test_the_deep_jscc_adapter_has_at_most_ten_lines_besides_docstrings():
    source = (REPOSITORY_ROOT / "examples/my_jscc.py").read_text()
    source_without_docstrings = re.sub('""".*?"""', "", source, flags=re.DOTALL)
    code_lines = [line for line in source_without_docstrings.splitlines() if line.strip()]
    assert len(code_lines) <= 10


@pytest.mark.slow
@deep_jscc_group
def test_webp_improves_at_every_snr_step_of_the_deep_jscc_sweep(deep_jscc_directory):
    _, webp_psnrs_db = read_psnr_curves_db(deep_jscc_directory)
    assert (np.diff(webp_psnrs_db) > 0).all()


@pytest.mark.slow
@deep_jscc_group
def test_the_deep_jscc_model_improves_with_snr_but_ends_below_webp(deep_jscc_directory):
    model_psnrs_db, webp_psnrs_db = read_psnr_curves_db(deep_jscc_directory)
    assert 19 < model_psnrs_db[1] < model_psnrs_db[-1] < webp_psnrs_db[-1]


@pytest.mark.slow
@deep_jscc_group
def test_the_deep_jscc_sweep_records_the_hash_of_the_weights(deep_jscc_directory):
    results = read_sweep_results(deep_jscc_directory / "figure")
    assert len(results["codecs"][0]["model_sha256"]) == 64


@pytest.mark.slow
@deep_jscc_group
def test_the_deep_jscc_sweep_writes_a_pdf_plot(deep_jscc_directory):
    assert (deep_jscc_directory / "figure/figure.pdf").exists()


@pytest.mark.slow
@deep_jscc_group
def test_the_deep_jscc_model_sends_all_images_over_the_virtual_radio(deep_jscc_directory, virtual_radio, monkeypatch):
    monkeypatch.chdir(deep_jscc_directory)
    link_command = read_commands("tutorials/deep-jscc.md")[-1]
    arguments = [USRP if argument == "uhd" else argument for argument in link_command[1:]]
    virtual_radio.start_cli(*arguments).wait_for_exit()

    summary = load_report(Path("radio"))["summary"]
    model_psnrs_db, _ = read_psnr_curves_db(deep_jscc_directory)
    psnr_at_5_db = model_psnrs_db[2]
    assert summary["by_status"] == {"ok": 12}
    assert summary["mean"]["psnr_db"] > psnr_at_5_db


@pytest.mark.slow
@own_codec_group
def test_the_modem_costs_the_toy_codec_less_than_0_7_db(own_codec_directory):
    ideal_snrs_db, ideal_log_mses = read_log_mse_curve(own_codec_directory / "ideal")
    modem_snrs_db, modem_log_mses = read_log_mse_curve(own_codec_directory / "modem")
    # np.interp needs increasing abscissas, and the error falls with the SNR.
    equivalent_ideal_snrs_db = np.interp(-modem_log_mses, -ideal_log_mses, ideal_snrs_db)
    assert (modem_snrs_db - equivalent_ideal_snrs_db).max() < 0.7


@pytest.mark.slow
@own_codec_group
def test_the_toy_codec_delivers_all_waves_in_the_loopback_and_the_recording(own_codec_directory):
    run_directories = list((own_codec_directory / "runs").iterdir())
    assert len(run_directories) == 2
    for run_directory in run_directories:
        summary = load_report(run_directory)["summary"]
        assert summary["by_status"] == {"ok": 20}
        assert summary["mean"]["mse"] < 0.15


@pytest.mark.slow
@own_codec_group
def test_scoring_the_toy_codec_requires_the_codec_option(own_codec_directory):
    result = run_cli(
        "score", own_codec_directory / "waves-sent", own_codec_directory / "waves-received", expected_status=2
    )
    assert "give the --codec" in result.stderr


def test_every_python_example_has_an_expected_output():
    assert read_python_examples().keys() == EXPECTED_PYTHON_OUTPUTS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("heading", EXPECTED_PYTHON_OUTPUTS)
def test_a_python_example_prints_its_expected_output_without_gnu_radio(heading):
    program = "import sys; sys.modules['gnuradio'] = None\n" + read_python_examples()[heading]
    output = run_process(sys.executable, "-c", program).stdout
    assert float(output) == EXPECTED_PYTHON_OUTPUTS[heading]


def test_the_documented_sweep_file_is_valid():
    (sweep_yaml,) = find_code_blocks(read_page("guides/sweeps.md"), "yaml")
    Path("example.yaml").write_text(sweep_yaml)
    assert len(load_sweep_config("example.yaml").curves) == 3


@pytest.mark.parametrize("sweep_name", sorted(path.stem for path in BUNDLED_SWEEP_DIRECTORY.iterdir()))
def test_a_bundled_sweep_file_is_valid(sweep_name):
    assert load_sweep_config(sweep_name).curves


@pytest.mark.parametrize("page_path", PAGES, ids=lambda path: str(path.relative_to(REPOSITORY_ROOT)))
def test_the_relative_links_of_a_page_resolve(page_path):
    broken_links = []
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", read_prose(page_path)):
        target_path = page_path.parent / target if target else page_path
        if not target_path.exists():
            broken_links.append(target)
        elif anchor and anchor not in read_anchors(target_path):
            broken_links.append(f"{target}#{anchor}")
    assert broken_links == []
