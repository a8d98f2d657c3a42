target: prompt.txt
goal: Summarise a passage in at most 160 characters, keeping its key names and terms as written.
cases:
  - name: outage
    input: >-
      On Tuesday morning the checkout service was unavailable for about forty minutes. Engineers first
      suspected the release that had gone out the night before, but rolling it back changed nothing. The
      cause turned out to be an expired certificate on the payment gateway. It was replaced by hand, and
      the team has since set up automatic renewal and an alert.
    checks: {max_chars: 160, contains: [checkout, certificate]}
  - name: bridge closure
    input: >-
      After a long debate, the town council voted to close Alder Bridge to all traffic from the start of
      September. Inspectors had found deep corrosion in two of its steel supports during a routine visit.
      Repairs should take about five months. Shop owners on the east bank fear losing customers, so the
      council has promised to review the schedule every few weeks.
    checks: {max_chars: 160, contains: [Alder Bridge, corrosion]}
  - name: field trial
    input: >-
      A three-year trial on twelve farms compared ordinary wheat fields with fields where clover was sown
      between the rows. The mixed fields needed a third less fertiliser and gave almost the same harvest.
      Farmers also noticed fewer weeds, although sowing took longer. The researchers caution that all the
      farms had similar soil, and they hope to repeat the work in drier regions.
    checks: {max_chars: 160, contains: [clover, fertiliser]}
  - name: recall
    input: >-
      The appliance maker Norvell is recalling around eighteen thousand electric kettles sold last winter,
      because the handle can come loose when the jug is full. Six customers have reported spills, though
      nobody was seriously hurt. Owners should stop using the product at once and return it to any branch
      for a refund. No receipt is needed, and other models are not affected.
    checks: {max_chars: 160, contains: [Norvell, handle]}
holdout:
  - name: library
    input: >-
      Starting next spring, Marlow Library will stop charging fines for books that come back late. Staff
      found that collecting the money cost more than it brought in, and that small debts kept many families
      away for years. Existing balances will be cleared automatically. Borrowers will still get reminders by
      email, and anyone who loses a book must still pay to replace it.
    checks: {max_chars: 160, contains: [Marlow, fines]}
