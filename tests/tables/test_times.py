"""Times in their usual spellings, against Python's own calendar."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from polyprep import InputError
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.opening import open_table
from polyprep.inputs.tables.readers.in_memory import ArrowTable
from polyprep.inputs.tables.times import TimeReader, look_like_times, parse_time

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
        *[(day, MIDNIGHT) for day in (31012024, "01312024", 20240131.0, "Wed, Jan 31st, 2024")],
        *[(packed, NINE_THIRTY) for packed in (202401312130, 20240131213000, "20240131213000000")],
        ("2024-01-31T22:30:00+01:00[Europe/Berlin]", NINE_THIRTY),
        ("2024-01-31T21:30Z[UTC]", NINE_THIRTY),
        ("2024-01-31 16:30:00.500 America/New_York", NINE_THIRTY + 0.5),
        ("2024-07-01 02:00 Europe/Berlin", datetime(2024, 7, 1, tzinfo=UTC).timestamp()),
        ("2024-01-31 22:30:00 +0100 CET", NINE_THIRTY),
        ("Wed Jan 31 13:30:00 PST 2024", NINE_THIRTY),
        ("Wed Jan 31 21:30:00 +0000 2024", NINE_THIRTY),
        ("Wed Jan 31 2024 22:30:00 GMT+0100 (Central European Standard Time)", NINE_THIRTY),
        ("January 31, 2024 at 9:30\u202fp.m.", NINE_THIRTY),
        (99991231, datetime(9999, 12, 31, tzinfo=UTC).timestamp()),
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
        (["2024-01-31 09:00 Mars/Olympus"], "is not a time"),
        (["2024-01-31", "0000-00-00 00:00:00"], "row 2.*zero date.*--missing-values 0000-00-00"),
        ([1022024, 3042024], "the day or the month"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 3.*in the order of the other rows"),
        ([20240130, 20240131, 20241301], "row 3.*unlike the other numbers"),
        ([2024029, 2024030, 2024031], "--date-format %Y%j"),
        ([day * 10_000 + 124 for day in range(20, 30)], "--date-format %d%m%y"),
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


def test_a_batch_of_nothing_but_missing_times_is_blank():
    assert np.isnan(TimeReader().read(cells("NaT", "NA", None))).all()


def test_a_later_part_settles_the_order_before_an_earlier_run_does(tmp_path):
    for day in 1, 2, 31:
        (tmp_path / f"{day}.csv").write_text(f"id,at\n{day},{day:02}/01/2024\n")
    table, reader = open_table(Location.of(tmp_path), "t", TextFormat()), TimeReader("month")
    found = [reader.read(at)[0] for (at,) in table.batches([1], quiet)]
    assert (found, reader.order) == ([MIDNIGHT - days * 86_400 for days in (30, 29, 0)], "day")


def test_an_earlier_run_settles_what_the_column_leaves_open():
    assert TimeReader("day").read(cells("01/02/2024"))[0] == MIDNIGHT + 86_400
    assert parse_time("02/01/2024", "--until", order="month") == MIDNIGHT + 86_400


@pytest.mark.parametrize(
    ("date_format", "values"),
    [
        ("%d/%m/%y", ["01/02/24", "1/2/24", "2024-02-01"]),
        ("%m/%d/%Y", ["02/01/2024", "02/01/2024 00:00"]),
        ("%d/%m/%Y", [20240201]),
        ("%d%m%y", [10224]),
        ("%Y%j", [2024032]),
        ("%Y-%d-%m", ["2024-01-02"]),
    ],
)
def test_a_given_format_is_followed_where_it_fits(date_format, values):
    table = open_table(pa.table({"at": values}), "t", TextFormat(date_format=date_format))
    (at,) = next(table.batches([0], quiet))
    assert set(TimeReader().read(at)) == {MIDNIGHT + 86_400}


def test_a_format_can_say_that_numbers_count_and_must_be_one_of_strptime():
    assert parse_time(20240131, "--until", "%s") == 20240131
    with pytest.raises(InputError, match="as for strptime"):
        parse_time("01/02/2024", "--until", "dd/MM/yyyy")


def test_dates_are_told_from_other_text():
    assert look_like_times(cells("01/02/2024", "2024-01-31 09:00", None))
    assert not look_like_times(cells("May", "1.2.3"))
