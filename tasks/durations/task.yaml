target: durations.py::parse_duration
goal: Turn a duration such as "1h 30m" into seconds.
cases:
  - {input: 45s, expected: 45.0}
  - {input: 1h 30m, expected: 5400.0}
  - {input: 2D12H, expected: 216000.0}
  - {input: 1.5h, expected: 5400.0}
  - {input: 1.25h, expected: 4500.0}
  - {input: 2m 0.125s, expected: 120.125}
  - {input: 0.03125 d, expected: 2700.0}
  - {input: 350ms, expected: 0.35, tolerance: 1e-6}
  - {name: empty text, input: "", raises: ValueError}
  - {name: no unit, input: "90", raises: ValueError}
  - {name: nothing after the point, input: 1.h, raises: ValueError}
  - {name: two points, input: 1.2.5h, raises: ValueError}
holdout:
  - {input: 0.75m, expected: 45.0}
  - {input: 1d 10.000001s, expected: 86410.000001, tolerance: 1e-12}
  - {input: "1,5h", raises: ValueError}
