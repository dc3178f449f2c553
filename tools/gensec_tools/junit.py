"""Writes the results of `gensec regress check` as JUnit XML, which continuous integration services display."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gensec.terminal import escape_control_characters
from gensec_models.base.atomic import write_atomic


def write_junit_report(path: Path, results: Sequence[tuple[Path, Sequence[str]]]) -> None:
    """Write one test suite with a test case for each regression case.

    Args:
        path: The XML file to write.
        results: Each case's directory and its failure messages. A case without messages has passed.
    """
    failed_count = sum(1 for _, failures in results if failures)
    suite = ElementTree.Element("testsuite", name="gensec regress", tests=str(len(results)), failures=str(failed_count))
    for case_directory, failures in results:
        # XML cannot represent most control characters.
        case_name = escape_control_characters(str(case_directory))
        test_case = ElementTree.SubElement(suite, "testcase", classname="regress", name=case_name)
        if failures:
            messages = [escape_control_characters(failure) for failure in failures]
            failure_element = ElementTree.SubElement(test_case, "failure", message=messages[0])
            failure_element.text = "\n".join(messages)
    write_atomic(path, ElementTree.tostring(suite, "utf-8", xml_declaration=True))
