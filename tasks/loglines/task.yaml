target: loglines.py::read_records
goal: Yield one record per log entry. An indented line continues the message of the entry above it.
cases:
  - input: 2024-03-05 09:15:00 INFO server started
    expected:
      - {time: 2024-03-05T09:15:00, level: INFO, message: server started}
  - name: empty log
    input: ""
    expected: []
  - name: stray output is skipped
    input: |
      2024-03-05 09:15:00 DEBUG cache warm
      --- log rotated ---
      2024-03-05 09:15:02 INFO  ready
    expected:
      - {time: 2024-03-05T09:15:00, level: DEBUG, message: cache warm}
      - {time: 2024-03-05T09:15:02, level: INFO, message: ready}
  - name: a continued entry, then another
    input: |
      2024-03-05 09:20:00 ERROR upload failed
        disk full
      2024-03-05 09:20:05 INFO retrying
    expected:
      - {time: 2024-03-05T09:20:00, level: ERROR, message: "upload failed\ndisk full"}
      - {time: 2024-03-05T09:20:05, level: INFO, message: retrying}
  - name: a continued entry ends the log
    input: |
      2024-03-05 09:30:00 WARNING slow query
          SELECT *
          FROM orders
    expected:
      - {time: 2024-03-05T09:30:00, level: WARNING, message: "slow query\nSELECT *\nFROM orders"}
  - name: a filtered entry takes its lines with it
    args:
      - |
        2024-03-05 09:40:00 WARNING low memory
        2024-03-05 09:40:01 DEBUG heap
          used 91%
    kwargs: {min_level: WARNING}
    expected:
      - {time: 2024-03-05T09:40:00, level: WARNING, message: low memory}
  - name: the log starts in the middle of an entry
    input: "  timed out\n2024-03-05 09:50:00 INFO reconnected"
    expected:
      - {time: 2024-03-05T09:50:00, level: INFO, message: reconnected}
  - call: next(read_records("2024-03-05 10:00:00 ERROR crash\n\tsignal 11")).message
    expected: "crash\nsignal 11"
  - name: unknown level
    call: list(read_records("", min_level="LOUD"))
    raises: ValueError
holdout:
  - args:
      - |
        2024-11-30 23:59:58 INFO backup
          42 files
        2024-11-30 23:59:59 ERROR backup failed
          no space left
      - ERROR
    expected:
      - {time: 2024-11-30T23:59:59, level: ERROR, message: "backup failed\nno space left"}
  - call: len(list(read_records("2024-12-01 00:00:00 INFO tick\n  tock\n" * 3)))
    expected: 3
