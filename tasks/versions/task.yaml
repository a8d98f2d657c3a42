target: releases/choose.py::latest
goal: Pick the newest of a list of release tags. A release is newer than its alphas, betas and candidates.
cases:
  - input: [1.2.3, 1.10.0, 1.9.9]
    expected: 1.10.0
  - input: [v2, v1.99.5]
    expected: v2
  - input: [2.0.0-beta.3, 2.0.0-rc.1, 2.0.0-alpha.7]
    expected: 2.0.0-rc.1
  - input: [3.1.0-rc2, 3.1.0-rc10]
    expected: 3.1.0-rc10
  - input: [1.4.2, 1.5.0-alpha.1]
    expected: 1.5.0-alpha.1
  - name: a release follows its candidate
    input: [2.0.0-rc.1, 2.0.0]
    expected: 2.0.0
  - input: [v1.4, v1.4.0-beta.2]
    expected: v1.4
  - input: [0.9.0-alpha.1, 0.9.0, 0.8.7]
    expected: 0.9.0
  - args: [[1.4.2, 1.5.0-rc.1]]
    kwargs: {prereleases: false}
    expected: 1.4.2
  - name: no tags
    input: []
    expected: null
  - call: latest(["1.0.0", "nightly"])
    raises: ValueError
holdout:
  - input: [v5.0.0-rc.12, v5, v5.0.0-beta.1]
    expected: v5
  - input: [1.0.1-alpha.1, 1.0.0]
    expected: 1.0.1-alpha.1
