"""Times in their usual spellings, against Python's own calendar."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from polyprep import InputError
from polyprep.core.events import quiet
from polyprep.inputs.tables.times import TimeReader, look_like_times, parse_time
from polyprep.inputs.tables.typed import ArrowTable

MOMENT = datetime(2024, 1, 31, 21, 30, tzinfo=UTC)
NINE_THIRTY, MIDNIGHT = MOMENT.timestamp(), MOMENT.replace(hour=0, minute=0).timestamp()


def cells(*values):
    return next(
        ArrowTable(pa.table({"at": values, "id": [1] * len(values)}), "t").batches([0, 1], quiet)
    )[0]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[(day, MIDNIGHT) for day in ("2024-01-31", "2024/1/31", "31.01.2024", "1/31/2024")],
        *[(day, MIDNIGHT) for day in ("31-Jan-2024", "January 31, 2024", "20240131", 20240131)],
        (date(2024, 1, 31), MIDNIGHT),
        ("31JAN2024", MIDNIGHT),
        ("31JAN2024:21:30:00", NINE_THIRTY),
        *[(month, MIDNIGHT + 86_400) for month in ("2024-02", "2024/02", "Feb 2024")],
        *[(hour, NINE_THIRTY - 1800) for hour in ("2024013121", 2024013121)],
        *[(epoch, epoch) for epoch in (1801010110, 2024013124)],
        ("2024-01-31 21:30", NINE_THIRTY),
        ("2024-01-31T21:30:00.25Z", NINE_THIRTY + 0.25),
        ("2024-02-01T03:00:00+05:30", NINE_THIRTY),
        ("2024-01-31 16:30:00 -0500", NINE_THIRTY),
        ("2024-01-31 21:30:00.000000000 UTC", NINE_THIRTY),
        ("1/31/2024 9:30 PM", NINE_THIRTY),
        ("1/31/2024 12:00:00 AM", MIDNIGHT),
        (MOMENT.replace(tzinfo=None), NINE_THIRTY),
        (MOMENT.astimezone(timezone(timedelta(hours=-8))), NINE_THIRTY),
        *[(int(NINE_THIRTY) * 1000**power, NINE_THIRTY) for power in range(4)],
        (f"{NINE_THIRTY + 0.5}", NINE_THIRTY + 0.5),
        (35, 35),
        ("1960-02-29", datetime(1960, 2, 29, tzinfo=UTC).timestamp()),
    ],
)
def test_spellings_of_a_time(value, seconds):
    np.testing.assert_array_equal(TimeReader().read(cells(None, value)), [np.nan, seconds])
    assert parse_time(value, "--until") == seconds


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "row 1.*'01/02/2024' is ambiguous: the day or the month"),
        (["2024-01-31", "31/01/24"], "row 2.*only two digits"),
        (["2024-01-31 09:00 IST"], "several zones"),
        (["2011-12", "2012-13"], "'2012-13' is not a time"),
        (["2023-02-29"], "'2023-02-29' is not a time"),
        (["2024-01-31", "soon"], "'soon' is not a time"),
        ([20240131093000], "epoch milliseconds, or a date and a clock"),
        ([1706736600000, 1706736600], "row 2.*epoch milliseconds"),
    ],
)
def test_ambiguous_or_wrong_time_is_refused_by_name(values, message):
    with pytest.raises(InputError, match=message):
        TimeReader().read(cells(*values))


def test_one_day_above_twelve_settles_the_later_batches():
    reader = TimeReader()
    assert reader.read(cells("31/01/2024", "NA"))[0] == MIDNIGHT
    assert reader.read(cells("01/02/2024"))[0] == MIDNIGHT + 86_400
    with pytest.raises(InputError, match=r"^--until '01/02/2024' is ambiguous"):
        parse_time("01/02/2024", "--until")


def test_dates_are_told_from_other_text():
    assert look_like_times(cells("01/02/2024", "2024-01-31 09:00", None))
    assert not look_like_times(cells("May", "1.2.3"))
