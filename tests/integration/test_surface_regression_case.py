"""A regression case from a run that rotates the object and refines its symbols."""

from pathlib import Path

import pytest
from scipy.spatial.transform import Rotation

from gensec_models.base.schema import read_yaml_settings
from gensec_models.clouds.files import read_points, write_ply
from gensec_tools.regression import RegressionCase, _rerun_loopback
from support import HORSE_PATH, get_frame_field
from training_support import run_cli_in_process


@pytest.mark.slow
def test_case_reproduces_refined_run_only_with_all_source_points():
    write_ply(Path("oblique.ply"), read_points(HORSE_PATH) @ Rotation.from_rotvec((0.9, 0.5, -0.3)).as_matrix())
    assert run_cli_in_process("loopback oblique.ply --rate 128 --refine 2 --points 2000 --no-emd --out run") == 0
    assert get_frame_field(Path("run"), "metrics")[0]["cd"] < 8e-3
    assert run_cli_in_process("regress keep run case") == 0
    assert run_cli_in_process("regress check case") == 0

    case = read_yaml_settings(RegressionCase, Path("case/case.yaml"), is_pyyaml_output=True)
    expected_cd = pytest.approx(case.frames[0].cd, rel=1e-4)
    (frame,) = _rerun_loopback(case.loopback, case, Path("case"), "cpu")
    assert frame.cd == expected_cd

    case_without_originals = case.model_copy(update={"originals": {}})
    (frame,) = _rerun_loopback(case.loopback, case_without_originals, Path("case"), "cpu")
    assert frame.cd != expected_cd
