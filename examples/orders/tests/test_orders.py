import pytest
from orders import parse_date, units_by_day


def test_october():
    assert units_by_day("exports/october.csv") == {"2026-10-05": 65, "2026-10-19": 100}


def test_slashes():
    assert parse_date("2026/10/05").day == 5


def test_nonsense_is_refused():
    with pytest.raises(ValueError):
        parse_date("soon")
