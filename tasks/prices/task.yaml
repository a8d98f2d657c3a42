target: prices.py::parse_price
goal: Read a price in US, European or accounting notation as an exact Decimal with two places.
hints:
  - A point or comma followed by exactly three digits groups thousands.
  - Never go through float.
cases:
  - input: $19.99
    expected_py: decimal.Decimal("19.99")
  - input: USD 1,299.50
    expected_py: decimal.Decimal("1299.50")
  - input: £1,200
    expected_py: decimal.Decimal("1200.00")
  - input: -$4.5
    expected_py: decimal.Decimal("-4.50")
  - input: 12,50 €
    expected_py: decimal.Decimal("12.50")
  - input: 1.299,95 EUR
    expected_py: decimal.Decimal("1299.95")
  - input: 2.500 €
    expected_py: decimal.Decimal("2500.00")
  - input: 1 048,00 €
    expected_py: decimal.Decimal("1048.00")
  - name: brackets mean a credit
    input: ($45.00)
    expected_py: decimal.Decimal("-45.00")
  - call: total(["9,90 €", "0,10 €"])
    expected_py: decimal.Decimal("10.00")
  - name: no amount
    input: on request
    raises: ValueError
holdout:
  - input: 1.234.567,8 €
    expected_py: decimal.Decimal("1234567.80")
  - input: (£2,010.05)
    expected_py: decimal.Decimal("-2010.05")
  - input: $
    raises: ValueError
