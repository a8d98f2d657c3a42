target: clean.py
goal: Tidy a CSV of contacts, keeping the first row for each email address and dropping rows without one.
cases:
  - name: spacing and case
    stdin: "name,email\n  Mira   Holt , MIRA@Example.com\n"
    stdout: "name,email\nMira Holt,mira@example.com\n"
    exit_code: 0
  - name: rows without an address
    stdin: "name,email\nReception,none\nPost room\nTom Reyes,tom@example.com\n"
    stdout: "name,email\nTom Reyes,tom@example.com\n"
  - name: other columns and quoted commas
    argv: [export.csv]
    files:
      export.csv: |
        id,email,name
        7,ada@example.org,"Okafor, Ada"
    stdout: |
      name,email
      "Okafor, Ada",ada@example.org
  - name: a duplicate at the end
    stdin: "name,email\nLi Wen,li@example.com\nWen Li,LI@example.com\n"
    stdout: "name,email\nLi Wen,li@example.com\n"
  - name: a duplicate in the middle
    stdin: |
      name,email
      Mira Holt,mira@example.com
      M. Holt,mira@example.com
      Tom Reyes,tom@example.com
    stdout: |
      name,email
      Mira Holt,mira@example.com
      Tom Reyes,tom@example.com
  - name: file to file
    argv: [export.csv, -o, clean.csv]
    files:
      export.csv: |
        name,email
        Ada Okafor,ada@example.org
        Li Wen,li@example.com
        Ada,Ada@Example.org
        Sam Berg,sam@example.net
    stdout: ""
    exit_code: 0
    output_files:
      clean.csv: |
        name,email
        Ada Okafor,ada@example.org
        Li Wen,li@example.com
        Sam Berg,sam@example.net
  - name: missing column
    stdin: "name,phone\nMira Holt,555-0143\n"
    stdout: ""
    exit_code: 1
  - name: missing file
    argv: [absent.csv]
    exit_code: 1
holdout:
  - argv: [--output, out.csv]
    stdin: "name,email\nJo,jo@example.com\nJo,jo@example.com\nJo,JO@example.com\nJo,jo@example.org\n"
    output_files:
      out.csv: "name,email\nJo,jo@example.com\nJo,jo@example.org\n"
  - stdin: "email,name\n"
    stdout: "name,email\n"
    exit_code: 0
