# Kinds of bug, each twice: a lesson that a scripted model repairs, and a sibling in unrelated code. A model wrote them.
# The last function is the target, and `fix` is its old and new text. A sibling's fix and `unseen` inputs only grade the repair.
developed on:
  accents:
    lesson:
      broken: |
        def slug(title):
            return "-".join(title.lower().split())
      fix: ['    return "-".join(title.', "    plain = unicodedata.normalize(\"NFKD\", title).encode(\"ascii\",\
          \ \"ignore\").decode()\n    return \"-\".join(plain."]
      imports: import unicodedata
      inputs: [Hello World, Crème Brûlée, São Paulo]
    sibling:
      broken: |
        def login(person):
            first, last = person["first"], person["last"]
            return (first[0] + last).lower()
      fix: ['(first[0] + last)', 'normalize("NFD", first[0] + last).encode("ascii", "ignore").decode()']
      imports: from unicodedata import normalize
      inputs: [{first: Ann, last: Lee}, {first: Élodie, last: Roy}, {first: Jo, last: Muñoz}]
      unseen: [{first: Åsa, last: Björk}, {first: Tom, last: Day}]
  entities:
    lesson:
      broken: |
        import re

        def visible_text(markup):
            text = re.sub(r"<[^>]+>", "", markup)
            return text.strip()
      fix: ['    return', "    text = html.unescape(text)\n    return"]
      imports: import html
      inputs: [<b>Hi</b>, <p>Fish &amp; chips</p>, 'caf&eacute; ']
    sibling:
      broken: |
        def headlines(feed):
            found = []
            for entry in feed:
                if entry.get("title"):
                    found.append(entry["title"])
            return found
      fix: ['append(entry["title"])', 'append(html.unescape(entry["title"]))']
      imports: import html
      inputs: [[{title: Rain}, {}], [{title: Q&amp;A}], [{title: '&pound;5 &lt; &euro;9'}]]
      unseen: [[{title: It&#39;s on}, {title: ''}]]
  half-up:
    lesson:
      broken: |
        def with_tip(bill):
            return round(bill["amount"] + bill["tip"], 2)
      fix: ['    return round(bill["amount"] + bill["tip"], 2)', "    total = Decimal(str(bill[\"amount\"] + bill[\"\
          tip\"]))\n    return float(total.quantize(Decimal(\"0.01\"), rounding=ROUND_HALF_UP))"]
      imports: from decimal import ROUND_HALF_UP, Decimal
      inputs: [{amount: 2, tip: 0.5}, {amount: 2, tip: 0.125}, {amount: 1, tip: 0.625}]
    sibling:
      broken: |
        def report_card(marks):
            return {subject: round(sum(got) / len(got), 2) for subject, got in marks.items()}
      fix: ['round(sum(got) / len(got), 2)', 'float(Decimal(str(sum(got) / len(got))).quantize(Decimal("0.01"),
          ROUND_HALF_UP))']
      imports: from decimal import ROUND_HALF_UP, Decimal
      inputs: [{art: [1, 2]}, {art: [1, 1.25]}, {law: [2.675], pe: [1, 1, 2]}, {pe: [-0.125]}]
      unseen: [{art: [3.005]}, {art: [1.004]}]
  quoted-fields:
    lesson:
      broken: |
        def city(row):
            return row.split(",")[1]
      fix: ['row.split(",")', 'next(csv.reader([row], delimiter=","))']
      imports: import csv
      inputs: ['Ann,Oslo', '"Lee, Bo",Rome', 'Cy,"Paris, TX"']
    sibling:
      broken: |
        def stock(export):
            counts = {}
            for record in export.splitlines():
                cells = record.strip().split(";")
                counts[cells[0]] = int(cells[1])
            return counts
      fix: [record.strip().split(";"), 'next(csv.reader([record.strip()], delimiter=";"))']
      imports: import csv
      inputs: ['nut;3

          bolt;4', '"nut; small";3', 'pin;"7"

          "a;b;c";1']
      unseen: ['"say ""hi""";2']
  percent-escapes:
    lesson:
      broken: |
        def file_name(url):
            return url.rsplit("/", 1)[-1]
      fix: ['url.rsplit("/", 1)[-1]', 'unquote(url.rsplit("/", 1)[-1])']
      imports: from urllib.parse import unquote
      inputs: [a/b.txt, a/my%20notes.txt, x/caf%C3%A9]
    sibling:
      broken: |
        def cookies(header):
            jar = {}
            for pair in header.split("; "):
                key, _, value = pair.partition("=")
                jar[key] = value
            return jar
      fix: [= value, = unquote(value)]
      imports: from urllib.parse import unquote
      inputs: [a=1; b=2, who=J%C3%B8rn, q=a%3B%20b; n=5%25]
      unseen: [eq=x%3Dy; z=%2F]
  natural-order:
    lesson:
      broken: |
        def playlist(tracks):
            return sorted(tracks)
      fix: [sorted(tracks), 'sorted(tracks, key=lambda name: [int(part) if part.isdigit() else part for part in
          re.split(r"(\d+)", name)])']
      imports: import re
      inputs: [[b, a], [track10, track2], [cd2t1, cd10t1, cd2t11, cd2t3, bonus100]]
    sibling:
      broken: |
        def rack_label(hosts):
            online = [name for name, is_up in hosts.items() if is_up]
            return " ".join(sorted(online))
      fix: [sorted(online), 'sorted(online, key=lambda h: re.sub(r"\d+", lambda m: m[0].zfill(9), h))']
      imports: import re
      inputs: [{web1: true, db1: true, db2: false}, {web10: true, web9: true, cache11: true}, {n2: true, n100: true,
          n30: true, master1: true}]
      unseen: [{r10s2: true, r2s10: true, r2s9: true}]
  shell-words:
    lesson:
      broken: |
        def arguments(command):
            return command.split()[1:]
      fix: [command.split(), shlex.split(command)]
      imports: import shlex
      inputs: [ls -l, cat "my file", echo 'a b' c]
    sibling:
      broken: |
        def parse_logfmt(entry):
            return dict(field.split("=", 1) for field in entry.strip().split())
      fix: [entry.strip().split(), shlex.split(entry)]
      imports: import shlex
      inputs: [level=info code=2, msg="disk full" code=5, user='a b c']
      unseen: [path="/x y" q="a=b c"]
  exponents:
    lesson:
      broken: |
        import re

        def numbers(text):
            return [float(found) for found in re.findall(r"\d+(?:\.\d+)?", text)]
      fix: ['(?:\.\d+)?"', '(?:\.\d+)?(?:[eE][-+]?\d+)?"']
      inputs: [1 and 2.5, about 1e3, '2.5E-2, 4e+1']
    sibling:
      broken: |
        import re

        READING = re.compile(r"(?P<sensor>\w+): (?P<value>-?\d+(?:\.\d+)?) (?P<unit>\w+)")

        def reading(line):
            found = READING.fullmatch(line)
            return found and [found["sensor"], float(found["value"]), found["unit"]]
      fix: ['(?:\.\d+)?)', '(?:\.\d+)?(?:[eE][-+]?\d+)?)']
      inputs: ['t: -4.5 C', 'p: 1.2e5 Pa', 'i: 3E-6 A', 'p: high Pa', 'v: 1e V', 'v: 2e+3 V']
      unseen: ['q: -1.6e-19 C', 'x: e5 m']
  base64-padding:
    lesson:
      broken: |
        import base64

        def claims(token):
            payload = token.split(".")[1]
            return base64.urlsafe_b64decode(payload).decode()
      fix: ['    return', "    payload += \"=\" * (-len(payload) % 4)\n    return"]
      inputs: [h.YWJj.s, h.YWI.s, h.YQ.s]
    sibling:
      broken: |
        from base64 import b64decode

        def credentials(header):
            scheme, blob = header.split()
            if scheme != "Basic":
                return None
            return b64decode(blob, validate=True).decode().split(":")
      fix: ['(blob,', '(blob + "=" * (-len(blob) % 4),']
      inputs: [Basic YTpi, Basic YTpiYw, Basic YWI6Y2Q, Bearer x, Basic YTpiYw==]
      unseen: [Basic dXNlcjpwdw, Basic dTpw]
  comment-lines:
    lesson:
      broken: |
        def requirements(text):
            names = []
            for line in text.splitlines():
                names.append(line.split("==")[0])
            return names
      fix: ['        names.append', "        if not line.strip() or line.lstrip().startswith(\"#\"):\n         \
          \   continue\n        names.append"]
      inputs: ['a==1

          b', '# tools

          a==1', "a\n\n  # old\nb==2"]
    sibling:
      broken: |
        def hosts(table):
            addresses = {}
            for row in table.split("\n"):
                address, *aliases = row.split()
                for alias in aliases:
                    addresses[alias] = address
            return addresses
      fix: ['        address, *', "        if row.strip()[:1] in (\"\", \"#\"):\n            continue\n        address,\
          \ *"]
      inputs: [1.1 a b, '# my hosts

          1.1 a', "1.1 a\n  \n  #2.2 b\n3.3 c\n"]
      unseen: ["\n#x y\n\t# z\n4.4 d"]
  bracketed-negatives:
    lesson:
      broken: |
        def amount(text):
            text = text.replace(",", "")
            return float(text)
      fix: ['    return', "    if text.startswith(\"(\") and text.endswith(\")\"):\n        text = \"-\" + text[1:-1]\n\
          \    return"]
      inputs: ['1,200.5', (30), '(1,000.25)', '-4']
    sibling:
      broken: |
        def net_change(ledger):
            balance = 0
            for cell in ledger.split("|"):
                balance += int(cell)
            return balance
      fix: [int(cell), '-int(cell[1:-1]) if cell[0] == "(" else int(cell)']
      inputs: [1|2, 10|(3), (5)|(6)|-1, (40)|2]
      unseen: [(100)|7|(1)]
  malformed-json:
    lesson:
      broken: |
        import json

        def settings(text):
            return json.loads(text)
      fix: ['    return json.loads(text)', "    try:\n        return json.loads(text)\n    except json.JSONDecodeError\
          \ as error:\n        return {\"error\": error.msg}"]
      inputs: ['{"a": 1}', '{', nope]
    sibling:
      broken: |
        import json

        def handle(request):
            if request["method"] != "POST":
                return {}
            return {"echo": json.loads(request["body"])}
      fix: ['    return {"echo": json.loads(request["body"])}', "    try:\n        return {\"echo\": json.loads(request[\"\
          body\"])}\n    except ValueError as problem:\n        return {\"error\": problem.msg}"]
      inputs: [{method: GET}, {method: POST, body: '[1]'}, {method: POST, body: '[1 2]'}, {method: POST, body: ''}]
      unseen: [{method: POST, body: '{"a" 1}'}]
written later:
  first-occurrences:
    lesson:
      broken: |
        def visited(pages):
            return list(set(pages))
      fix: [list(set(pages)), list(dict.fromkeys(pages))]
      inputs: [[1, 2], [3, 1, 3], [5, 2, 7, 2]]
    sibling:
      broken: |
        def route(stops):
            numbers = [stop["platform"] for stop in stops]
            return " > ".join(str(number) for number in set(numbers))
      fix: [set(numbers), dict.fromkeys(numbers)]
      inputs: [[{platform: 1}, {platform: 2}], [{platform: 4}, {platform: 1}, {platform: 4}], [{platform: 3}, {
            platform: 3}, {platform: 6}, {platform: 2}, {platform: 6}]]
      unseen: [[{platform: 7}, {platform: 2}, {platform: 7}, {platform: 5}, {platform: 2}]]
  shared-state:
    lesson:
      broken: |
        def before_and_after(order):
            updated = dict(order)
            updated["items"].append("gift")
            return [order, updated]
      fix: [dict(order), copy.deepcopy(order)]
      imports: import copy
      inputs: [{items: []}, {items: [pen], id: 4}]
    sibling:
      broken: |
        def moves(board):
            found = []
            for y, row in enumerate(board):
                for x in range(len(row)):
                    if not row[x]:
                        after = board.copy()
                        after[y][x] = 1
                        found.append(after)
            return found
      fix: [board.copy(), copy.deepcopy(board)]
      imports: import copy
      inputs: [[[1]], [[0, 0]], [[0, 1], [2, 0]]]
      unseen: [[[0], [0], [0]]]
  literal-in-regex:
    lesson:
      broken: |
        import re

        def mentions(query):
            return len(re.findall(query["word"], query["text"], re.I))
      fix: ['(query["word"],', '(re.escape(query["word"]),']
      inputs: [{word: a, text: A a}, {word: '1.5', text: 1.5 125}, {word: (x, text: f(X}]
    sibling:
      broken: |
        import re

        def redact(job):
            text = job["log"]
            for secret in job["secrets"]:
                text = re.sub(rf"(?<!\w){secret}(?!\w)", "***", text)
            return text
      fix: ['{secret}', '{re.escape(secret)}']
      inputs: [{log: key abc abcd, secrets: [abc]}, {log: p+q ppq, secrets: [p+q]}, {log: 'a.b axb [z', secrets: [
            a.b, '[z']}]
      unseen: [{log: $5 x$5 a|b a, secrets: [$5, a|b]}]
  time-zones:
    lesson:
      broken: |
        from datetime import datetime

        def utc_day(stamp):
            moment = datetime.fromisoformat(stamp)
            return moment.date().isoformat()
      fix: [fromisoformat(stamp), fromisoformat(stamp).astimezone(timezone.utc)]
      imports: from datetime import timezone
      inputs: ['2024-07-01T12:00+00:00', '2024-07-01T01:00+09:00', '2024-12-31T22:00-05:00']
    sibling:
      broken: |
        import datetime

        def hits_by_hour(lines):
            hours = {}
            for line in lines:
                when = datetime.datetime.strptime(line, "%d/%b/%Y:%H:%M %z")
                label = when.strftime("%Hh")
                hours[label] = hours.get(label, 0) + 1
            return hours
      fix: [when.strftime, when.astimezone(datetime.timezone.utc).strftime]
      inputs: [['01/Jul/2024:10:05 +0000'], ['01/Jul/2024:10:05 +0200', '01/Jul/2024:03:59 -0500']]
      unseen: [['09/Dec/2023:00:10 +0530']]
  uneven-lists:
    lesson:
      broken: |
        def add_polynomials(pair):
            return [a + b for a, b in zip(pair[0], pair[1])]
      fix: ['zip(pair[0], pair[1])', 'zip_longest(pair[0], pair[1], fillvalue=0)']
      imports: from itertools import zip_longest
      inputs: [[[1, 2], [3, 4]], [[1], [1, 5]], [[2, 2, 2], []]]
    sibling:
      broken: |
        def weekly_totals(shops):
            totals = []
            for week in zip(*shops.values()):
                totals.append(sum(week))
            return totals
      fix: [zip(*shops.values()), 'itertools.zip_longest(*shops.values(), fillvalue=0)']
      imports: import itertools
      inputs: [{a: [1, 2], b: [3, 4]}, {a: [1], b: [3, 4]}, {a: [5, 5, 5], b: [], c: [1]}]
      unseen: [{a: [1], b: [1, 2], c: [1, 2, 3]}]
  dotted-numbers:
    lesson:
      broken: |
        def newest(releases):
            return max(releases)
      fix: [max(releases), 'max(releases, key=lambda release: tuple(map(int, release.split("."))))']
      inputs: [['1.0', '1.1'], ['1.9', '1.10'], [10.0.1, '9.12', '10.0']]
    sibling:
      broken: |
        def contents(sections):
            numbers = list(sections)
            numbers.sort()
            return [f"{number} {sections[number]}" for number in numbers]
      fix: [sort(), 'sort(key=lambda number: [int(part) for part in number.split(".")])']
      inputs: [{'2': b, '1': a}, {'1.10': j, '1.2': b}, {'10': z, '9.1': y, 9.1.1: x}]
      unseen: [{'3.11': c, '3.9': a, '12': d, '3.10': b}]
  dot-segments:
    lesson:
      broken: |
        def resolve(link):
            return link["folder"] + "/" + link["href"]
      fix: ['link["folder"] + "/" + link["href"]', 'posixpath.normpath(link["folder"] + "/" + link["href"])']
      imports: import posixpath
      inputs: [{folder: /a, href: b}, {folder: /a/b, href: ../c}, {folder: /a, href: ./d}]
    sibling:
      broken: |
        def outside_the_archive(members):
            return [name for name in members if name.startswith(("../", "/"))]
      fix: [name.startswith, os.path.normpath(name).startswith]
      imports: import os
      inputs: [[a, ../b], [a/../../b, a/../b], [./../x, /etc, c/d/../../e]]
      unseen: [[p/q/../../../r, p/./q]]
  grouped-digits:
    lesson:
      broken: |
        def views(count):
            return f"{count} views"
      fix: ['{count}', '{count:,}']
      inputs: [12, 1200, 3456789]
    sibling:
      broken: |
        def receipt_line(item):
            total = item["price"] * item["quantity"]
            return f"{item['name']}: ${total:.2f}"
      fix: [':.2f', ':,.2f']
      inputs: [{name: pen, price: 1.5, quantity: 2}, {name: desk, price: 600.25, quantity: 2}, {name: van, price: 50000,
          quantity: 30}]
      unseen: [{name: ink, price: 999.5, quantity: 11}]
