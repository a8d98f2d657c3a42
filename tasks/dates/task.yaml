target: dates.py::normalize_date
goal: Turn a typed date into ISO 8601 in UTC.
cases:
  - input: 2024-07-01
    expected: 2024-07-01T00:00:00Z
  - input: 2024-07-01 14:30
    expected: 2024-07-01T14:30:00Z
  - input: 2024/7/1
    expected: 2024-07-01T00:00:00Z
  - input: " 1  July 2024 "
    expected: 2024-07-01T00:00:00Z
  - input: Dec 25, 2023
    expected: 2023-12-25T00:00:00Z
  - name: no such day
    input: 2024-02-30
    raises: ValueError
  - input: 2024年7月1日 14:30
    expected: 2024-07-01T14:30:00Z
  - input: 2023年12月9日
    expected: 2023-12-09T00:00:00Z
  - input: 2024-07-01T02:30:00+08:00
    expected: 2024-06-30T18:30:00Z
  - args: [5 March]
    kwargs: {default_year: 2021}
    expected: 2021-03-05T00:00:00Z
