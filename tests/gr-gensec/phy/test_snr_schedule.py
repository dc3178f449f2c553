import pytest

from gensec.phy.snr_schedule import SnrSchedule
from gensec_models.base.errors import InputError


def test_each_step_starts_at_its_frame():
    schedule = SnrSchedule.parse("20,-5@2,7.5@3")
    assert [schedule.get_snr_db(frame_index) for frame_index in range(5)] == [20, 20, -5, 7.5, 7.5]


@pytest.mark.parametrize("text", ["", "ten", "nan", "1e9", "10,5", "10@3", "10,5@4,3@2"])
def test_invalid_schedule_is_rejected(text):
    with pytest.raises(InputError, match="snr"):
        SnrSchedule.parse(text)
