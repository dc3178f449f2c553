from dataclasses import replace

from gensec.sweeps.chart import Chart
from gensec.sweeps.tabulation import tabulate_bd_rates, tabulate_differences


def offset_object_errors(trace):
    """Return a copy of a one-point trace, in which the errors 1, 2, 4 and 8 are larger by 0.1 or 0.2."""
    point = replace(trace.points[0], by_object={"mse": [1.1, 2.1, 4.2, 8.2]})
    return replace(trace, label="b", points=[point])


def test_three_times_the_rate_is_a_bd_rate_of_200_percent(make_trace):
    chart = Chart([make_trace("a"), make_trace("b", rate_factor=3)])
    assert tabulate_bd_rates(chart).rows == [["AWGN, 0 dB", "b", "+200%"]]


def test_differences_are_paired_by_object(make_trace):
    reference = make_trace("a", rates=[1])
    chart = Chart([reference, offset_object_errors(reference)])
    assert tabulate_differences(chart).rows == [["AWGN, 0 dB", "b", "+0.150 ± 0.092"]]


def test_traces_of_different_objects_have_no_differences(make_trace):
    reference = make_trace("a", rates=[1])
    other = replace(offset_object_errors(reference), sources_hash="other objects")
    assert not tabulate_differences(Chart([reference, other])).rows
