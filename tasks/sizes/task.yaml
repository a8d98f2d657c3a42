target: sizes.py::parse_size
goal: Turn a size with a decimal or binary unit into bytes.
cases:
  - {input: 512, expected: 512}
  - {input: 10 kB, expected: 10000}
  - {input: 2.5MB, expected: 2500000}
  - {input: 3 GB, expected: 3000000000}
  - {input: 4KiB, expected: 4096}
  - {input: 1 GiB, expected: 1073741824}
  - {input: 1.5gib, expected: 1610612736}
  - {input: 2 TiB, expected_py: 2 * 1024**4}
  - args: ["64"]
    kwargs: {default_unit: MiB}
    expected: 67108864
  - {name: unknown unit, input: 12 blocks, raises: ValueError}
  - {name: negative size, input: -1 MB, raises: ValueError}
holdout:
  - call: parse_size("16", default_unit="GiB")
    expected: 17179869184
  - {input: 0.5 TB, expected: 500000000000}
