target: phones.py::normalize_phone
goal: Turn a phone number, as printed on a business card, into E.164 form. Drop any extension.
cases:
  - input: (202) 555-0143
    expected: +12025550143
  - input: +12025550143
    expected: +12025550143
  - input: 011 44 20 7946 0958
    expected: +442079460958
  - args: [020 7946 0958, GB]
    expected: +442079460958
  - args: [22 00 01 23]
    kwargs: {region: NO}
    expected: +4722000123
  - name: optional zero after the country code
    input: +44 (0)20 7946 0958
    expected: +442079460958
  - name: zero inside a bracketed area code
    args: [(030) 23125 000, DE]
    expected: +493023125000
  - input: 202-555-0143 ext. 12
    expected: +12025550143
  - input: 1.202.555.0178 x9
    expected: +12025550178
  - name: too short
    input: 0143
    raises: ValueError
  - name: words
    input: call the front desk
    raises: ValueError
holdout:
  - args: [0049 (0)30 23125 111, GB]
    expected: +493023125111
  - input: +44 (0)161 496 0123 ext. 4501
    expected: +441614960123
