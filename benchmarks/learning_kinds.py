"""Kinds of bug, each twice: a lesson that a scripted model repairs, and a sibling in unrelated code.

Expected values come from the fixed code. A sibling's fix and its `unseen` inputs only grade the repair.
"""

from dataclasses import dataclass
from textwrap import dedent


@dataclass(frozen=True)
class Bug:
    code: str  # its last function is the target
    fix: tuple[str, str]  # old and new text
    imports: str  # what the fix needs
    inputs: list[object]
    unseen: tuple[object, ...] = ()

    @property
    def broken(self) -> str:
        return dedent(self.code).lstrip("\n")

    @property
    def fixed(self) -> str:
        assert self.broken.count(self.fix[0]) == 1
        return f"{self.imports}\n{self.broken.replace(*self.fix)}"

    @property
    def function(self) -> str:
        return self.broken.rpartition("def ")[2].partition("(")[0]


KINDS = {
    "accents": (
        Bug(
            """
            def slug(title):
                return "-".join(title.lower().split())
            """,
            (
                '    return "-".join(title.',
                '    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()\n'
                '    return "-".join(plain.',
            ),
            "import unicodedata",
            ["Hello World", "Crème Brûlée", "São Paulo"],
        ),
        Bug(
            """
            def login(person):
                first, last = person["first"], person["last"]
                return (first[0] + last).lower()
            """,
            ("(first[0] + last)", 'normalize("NFD", first[0] + last).encode("ascii", "ignore").decode()'),
            "from unicodedata import normalize",
            [
                {"first": "Ann", "last": "Lee"},
                {"first": "Élodie", "last": "Roy"},
                {"first": "Jo", "last": "Muñoz"},
            ],
            ({"first": "Åsa", "last": "Björk"}, {"first": "Tom", "last": "Day"}),
        ),
    ),
    "entities": (
        Bug(
            """
            import re

            def visible_text(markup):
                text = re.sub(r"<[^>]+>", "", markup)
                return text.strip()
            """,
            ("    return", "    text = html.unescape(text)\n    return"),
            "import html",
            ["<b>Hi</b>", "<p>Fish &amp; chips</p>", "caf&eacute; "],
        ),
        Bug(
            """
            def headlines(feed):
                found = []
                for entry in feed:
                    if entry.get("title"):
                        found.append(entry["title"])
                return found
            """,
            ('append(entry["title"])', 'append(html.unescape(entry["title"]))'),
            "import html",
            [[{"title": "Rain"}, {}], [{"title": "Q&amp;A"}], [{"title": "&pound;5 &lt; &euro;9"}]],
            ([{"title": "It&#39;s on"}, {"title": ""}],),
        ),
    ),
    "half-up": (
        Bug(
            """
            def with_tip(bill):
                return round(bill["amount"] + bill["tip"], 2)
            """,
            (
                '    return round(bill["amount"] + bill["tip"], 2)',
                '    total = Decimal(str(bill["amount"] + bill["tip"]))\n'
                '    return float(total.quantize(Decimal("0.01"), rounding=ROUND_HALF_UP))',
            ),
            "from decimal import ROUND_HALF_UP, Decimal",
            [{"amount": 2, "tip": 0.5}, {"amount": 2, "tip": 0.125}, {"amount": 1, "tip": 0.625}],
        ),
        Bug(
            """
            def report_card(marks):
                return {subject: round(sum(got) / len(got), 2) for subject, got in marks.items()}
            """,
            (
                "round(sum(got) / len(got), 2)",
                'float(Decimal(str(sum(got) / len(got))).quantize(Decimal("0.01"), ROUND_HALF_UP))',
            ),
            "from decimal import ROUND_HALF_UP, Decimal",
            [{"art": [1, 2]}, {"art": [1, 1.25]}, {"law": [2.675], "pe": [1, 1, 2]}, {"pe": [-0.125]}],
            ({"art": [3.005]}, {"art": [1.004]}),
        ),
    ),
    "quoted-fields": (
        Bug(
            """
            def city(row):
                return row.split(",")[1]
            """,
            ('row.split(",")', 'next(csv.reader([row], delimiter=","))'),
            "import csv",
            ["Ann,Oslo", '"Lee, Bo",Rome', 'Cy,"Paris, TX"'],
        ),
        Bug(
            """
            def stock(export):
                counts = {}
                for record in export.splitlines():
                    cells = record.strip().split(";")
                    counts[cells[0]] = int(cells[1])
                return counts
            """,
            ('record.strip().split(";")', 'next(csv.reader([record.strip()], delimiter=";"))'),
            "import csv",
            ["nut;3\nbolt;4", '"nut; small";3', 'pin;"7"\n"a;b;c";1'],
            ('"say ""hi""";2',),
        ),
    ),
    "percent-escapes": (
        Bug(
            """
            def file_name(url):
                return url.rsplit("/", 1)[-1]
            """,
            ('url.rsplit("/", 1)[-1]', 'unquote(url.rsplit("/", 1)[-1])'),
            "from urllib.parse import unquote",
            ["a/b.txt", "a/my%20notes.txt", "x/caf%C3%A9"],
        ),
        Bug(
            """
            def cookies(header):
                jar = {}
                for pair in header.split("; "):
                    key, _, value = pair.partition("=")
                    jar[key] = value
                return jar
            """,
            ("= value", "= unquote(value)"),
            "from urllib.parse import unquote",
            ["a=1; b=2", "who=J%C3%B8rn", "q=a%3B%20b; n=5%25"],
            ("eq=x%3Dy; z=%2F",),
        ),
    ),
    "natural-order": (
        Bug(
            """
            def playlist(tracks):
                return sorted(tracks)
            """,
            (
                "sorted(tracks)",
                "sorted(tracks, key=lambda name: "
                '[int(part) if part.isdigit() else part for part in re.split(r"(\\d+)", name)])',
            ),
            "import re",
            [["b", "a"], ["track10", "track2"], ["cd2t1", "cd10t1", "cd2t11", "cd2t3", "bonus100"]],
        ),
        Bug(
            """
            def rack_label(hosts):
                online = [name for name, is_up in hosts.items() if is_up]
                return " ".join(sorted(online))
            """,
            (
                "sorted(online)",
                'sorted(online, key=lambda h: re.sub(r"\\d+", lambda m: m[0].zfill(9), h))',
            ),
            "import re",
            [
                {"web1": True, "db1": True, "db2": False},
                {"web10": True, "web9": True, "cache11": True},
                {"n2": True, "n100": True, "n30": True, "master1": True},
            ],
            ({"r10s2": True, "r2s10": True, "r2s9": True},),
        ),
    ),
    "shell-words": (
        Bug(
            """
            def arguments(command):
                return command.split()[1:]
            """,
            ("command.split()", "shlex.split(command)"),
            "import shlex",
            ["ls -l", 'cat "my file"', "echo 'a b' c"],
        ),
        Bug(
            """
            def parse_logfmt(entry):
                return dict(field.split("=", 1) for field in entry.strip().split())
            """,
            ("entry.strip().split()", "shlex.split(entry)"),
            "import shlex",
            ["level=info code=2", 'msg="disk full" code=5', "user='a b c'"],
            ('path="/x y" q="a=b c"',),
        ),
    ),
    "exponents": (
        Bug(
            """
            import re

            def numbers(text):
                return [float(found) for found in re.findall(r"\\d+(?:\\.\\d+)?", text)]
            """,
            ('(?:\\.\\d+)?"', '(?:\\.\\d+)?(?:[eE][-+]?\\d+)?"'),
            "",
            ["1 and 2.5", "about 1e3", "2.5E-2, 4e+1"],
        ),
        Bug(
            """
            import re

            READING = re.compile(r"(?P<sensor>\\w+): (?P<value>-?\\d+(?:\\.\\d+)?) (?P<unit>\\w+)")

            def reading(line):
                found = READING.fullmatch(line)
                return found and [found["sensor"], float(found["value"]), found["unit"]]
            """,
            ("(?:\\.\\d+)?)", "(?:\\.\\d+)?(?:[eE][-+]?\\d+)?)"),
            "",
            ["t: -4.5 C", "p: 1.2e5 Pa", "i: 3E-6 A", "p: high Pa", "v: 1e V", "v: 2e+3 V"],
            ("q: -1.6e-19 C", "x: e5 m"),
        ),
    ),
    "base64-padding": (
        Bug(
            """
            import base64

            def claims(token):
                payload = token.split(".")[1]
                return base64.urlsafe_b64decode(payload).decode()
            """,
            ("    return", '    payload += "=" * (-len(payload) % 4)\n    return'),
            "",
            ["h.YWJj.s", "h.YWI.s", "h.YQ.s"],
        ),
        Bug(
            """
            from base64 import b64decode

            def credentials(header):
                scheme, blob = header.split()
                if scheme != "Basic":
                    return None
                return b64decode(blob, validate=True).decode().split(":")
            """,
            ("(blob,", '(blob + "=" * (-len(blob) % 4),'),
            "",
            ["Basic YTpi", "Basic YTpiYw", "Basic YWI6Y2Q", "Bearer x", "Basic YTpiYw=="],
            ("Basic dXNlcjpwdw", "Basic dTpw"),
        ),
    ),
    "comment-lines": (
        Bug(
            """
            def requirements(text):
                names = []
                for line in text.splitlines():
                    names.append(line.split("==")[0])
                return names
            """,
            (
                "        names.append",
                '        if not line.strip() or line.lstrip().startswith("#"):\n'
                "            continue\n        names.append",
            ),
            "",
            ["a==1\nb", "# tools\na==1", "a\n\n  # old\nb==2"],
        ),
        Bug(
            """
            def hosts(table):
                addresses = {}
                for row in table.split("\\n"):
                    address, *aliases = row.split()
                    for alias in aliases:
                        addresses[alias] = address
                return addresses
            """,
            (
                "        address, *",
                '        if row.strip()[:1] in ("", "#"):\n            continue\n        address, *',
            ),
            "",
            ["1.1 a b", "# my hosts\n1.1 a", "1.1 a\n  \n  #2.2 b\n3.3 c\n"],
            ("\n#x y\n\t# z\n4.4 d",),
        ),
    ),
    "bracketed-negatives": (
        Bug(
            """
            def amount(text):
                text = text.replace(",", "")
                return float(text)
            """,
            (
                "    return",
                '    if text.startswith("(") and text.endswith(")"):\n'
                '        text = "-" + text[1:-1]\n    return',
            ),
            "",
            ["1,200.5", "(30)", "(1,000.25)", "-4"],
        ),
        Bug(
            """
            def net_change(ledger):
                balance = 0
                for cell in ledger.split("|"):
                    balance += int(cell)
                return balance
            """,
            ("int(cell)", '-int(cell[1:-1]) if cell[0] == "(" else int(cell)'),
            "",
            ["1|2", "10|(3)", "(5)|(6)|-1", "(40)|2"],
            ("(100)|7|(1)",),
        ),
    ),
    "malformed-json": (
        Bug(
            """
            import json

            def settings(text):
                return json.loads(text)
            """,
            (
                "    return json.loads(text)",
                "    try:\n        return json.loads(text)\n"
                '    except json.JSONDecodeError as error:\n        return {"error": error.msg}',
            ),
            "",
            ['{"a": 1}', "{", "nope"],
        ),
        Bug(
            """
            import json

            def handle(request):
                if request["method"] != "POST":
                    return {}
                return {"echo": json.loads(request["body"])}
            """,
            (
                '    return {"echo": json.loads(request["body"])}',
                '    try:\n        return {"echo": json.loads(request["body"])}\n'
                '    except ValueError as problem:\n        return {"error": problem.msg}',
            ),
            "",
            [
                {"method": "GET"},
                {"method": "POST", "body": "[1]"},
                {"method": "POST", "body": "[1 2]"},
                {"method": "POST", "body": ""},
            ],
            ({"method": "POST", "body": '{"a" 1}'},),
        ),
    ),
}
