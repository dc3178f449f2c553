import json
from pathlib import Path

from gensec_tools.scene.report import write_report
from gensec_tools.scene.step_cache import StepResult


def test_report_json_has_the_stored_keys_of_each_step():
    step = StepResult(directory=Path("out/field-0123"), inputs={"seed": 0}, outputs={"psnr_db": 30.0})
    report_path = write_report(Path("out"), Path("photos"), {"field": step})
    stored_steps = json.loads(report_path.with_suffix(".json").read_text())["steps"]
    assert stored_steps == {"field": {"folder": "field-0123", "inputs": {"seed": 0}, "figures": {"psnr_db": 30.0}}}
