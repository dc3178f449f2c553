"""Design rules that import-linter cannot check."""

import ast

from support import REPOSITORY_ROOT

PACKAGES = ("models/gensec_models", "gr-gensec/python/gensec", "calibration/gensec_calibration", "tools/gensec_tools")


def list_type_checks():
    """Return (path, source text) of every isinstance and issubclass call in the packages."""
    type_checks = []
    for path in (path for package in PACKAGES for path in (REPOSITORY_ROOT / package).rglob("*.py")):
        calls = [ast.unparse(node) for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        type_checks += [(path, call) for call in calls if call.startswith(("isinstance(", "issubclass("))]
    return type_checks


def test_no_code_checks_for_a_built_in_codec_class():
    type_checks = list_type_checks()
    assert len(type_checks) > 10
    assert not [(path, call) for path, call in type_checks if "PointCodec" in call or "ImageCodec" in call]
