"""Kinds written after the miner, whose siblings stray further from their lessons."""

from learning_kinds import Bug

MORE_KINDS = {
    "first-occurrences": (
        Bug(
            """
            def visited(pages):
                return list(set(pages))
            """,
            ("list(set(pages))", "list(dict.fromkeys(pages))"),
            "",
            [[1, 2], [3, 1, 3], [5, 2, 7, 2]],
        ),
        Bug(
            """
            def route(stops):
                numbers = [stop["platform"] for stop in stops]
                return " > ".join(str(number) for number in set(numbers))
            """,
            ("set(numbers)", "dict.fromkeys(numbers)"),
            "",
            [[{"platform": n} for n in each] for each in ([1, 2], [4, 1, 4], [3, 3, 6, 2, 6])],
            ([{"platform": n} for n in (7, 2, 7, 5, 2)],),
        ),
    ),
    "shared-state": (
        Bug(
            """
            def before_and_after(order):
                updated = dict(order)
                updated["items"].append("gift")
                return [order, updated]
            """,
            ("dict(order)", "copy.deepcopy(order)"),
            "import copy",
            [{"items": []}, {"items": ["pen"], "id": 4}],
        ),
        Bug(
            """
            def moves(board):
                found = []
                for y, row in enumerate(board):
                    for x in range(len(row)):
                        if not row[x]:
                            after = board.copy()
                            after[y][x] = 1
                            found.append(after)
                return found
            """,
            ("board.copy()", "copy.deepcopy(board)"),
            "import copy",
            [[[1]], [[0, 0]], [[0, 1], [2, 0]]],
            ([[0], [0], [0]],),
        ),
    ),
    "literal-in-regex": (
        Bug(
            """
            import re

            def mentions(query):
                return len(re.findall(query["word"], query["text"], re.I))
            """,
            ('(query["word"],', '(re.escape(query["word"]),'),
            "",
            [{"word": "a", "text": "A a"}, {"word": "1.5", "text": "1.5 125"}, {"word": "(x", "text": "f(X"}],
        ),
        Bug(
            """
            import re

            def redact(job):
                text = job["log"]
                for secret in job["secrets"]:
                    text = re.sub(rf"(?<!\\w){secret}(?!\\w)", "***", text)
                return text
            """,
            ("{secret}", "{re.escape(secret)}"),
            "",
            [
                {"log": "key abc abcd", "secrets": ["abc"]},
                {"log": "p+q ppq", "secrets": ["p+q"]},
                {"log": "a.b axb [z", "secrets": ["a.b", "[z"]},
            ],
            ({"log": "$5 x$5 a|b a", "secrets": ["$5", "a|b"]},),
        ),
    ),
    "time-zones": (
        Bug(
            """
            from datetime import datetime

            def utc_day(stamp):
                moment = datetime.fromisoformat(stamp)
                return moment.date().isoformat()
            """,
            ("fromisoformat(stamp)", "fromisoformat(stamp).astimezone(timezone.utc)"),
            "from datetime import timezone",
            ["2024-07-01T12:00+00:00", "2024-07-01T01:00+09:00", "2024-12-31T22:00-05:00"],
        ),
        Bug(
            """
            import datetime

            def hits_by_hour(lines):
                hours = {}
                for line in lines:
                    when = datetime.datetime.strptime(line, "%d/%b/%Y:%H:%M %z")
                    label = when.strftime("%Hh")
                    hours[label] = hours.get(label, 0) + 1
                return hours
            """,
            ("when.strftime", "when.astimezone(datetime.timezone.utc).strftime"),
            "",
            [["01/Jul/2024:10:05 +0000"], ["01/Jul/2024:10:05 +0200", "01/Jul/2024:03:59 -0500"]],
            (["09/Dec/2023:00:10 +0530"],),
        ),
    ),
    "uneven-lists": (
        Bug(
            """
            def add_polynomials(pair):
                return [a + b for a, b in zip(pair[0], pair[1])]
            """,
            ("zip(pair[0], pair[1])", "zip_longest(pair[0], pair[1], fillvalue=0)"),
            "from itertools import zip_longest",
            [[[1, 2], [3, 4]], [[1], [1, 5]], [[2, 2, 2], []]],
        ),
        Bug(
            """
            def weekly_totals(shops):
                totals = []
                for week in zip(*shops.values()):
                    totals.append(sum(week))
                return totals
            """,
            ("zip(*shops.values())", "itertools.zip_longest(*shops.values(), fillvalue=0)"),
            "import itertools",
            [{"a": [1, 2], "b": [3, 4]}, {"a": [1], "b": [3, 4]}, {"a": [5, 5, 5], "b": [], "c": [1]}],
            ({"a": [1], "b": [1, 2], "c": [1, 2, 3]},),
        ),
    ),
    "dotted-numbers": (
        Bug(
            """
            def newest(releases):
                return max(releases)
            """,
            ("max(releases)", 'max(releases, key=lambda release: tuple(map(int, release.split("."))))'),
            "",
            [["1.0", "1.1"], ["1.9", "1.10"], ["10.0.1", "9.12", "10.0"]],
        ),
        Bug(
            """
            def contents(sections):
                numbers = list(sections)
                numbers.sort()
                return [f"{number} {sections[number]}" for number in numbers]
            """,
            ("sort()", 'sort(key=lambda number: [int(part) for part in number.split(".")])'),
            "",
            [{"2": "b", "1": "a"}, {"1.10": "j", "1.2": "b"}, {"10": "z", "9.1": "y", "9.1.1": "x"}],
            ({"3.11": "c", "3.9": "a", "12": "d", "3.10": "b"},),
        ),
    ),
    "dot-segments": (
        Bug(
            """
            def resolve(link):
                return link["folder"] + "/" + link["href"]
            """,
            (
                'link["folder"] + "/" + link["href"]',
                'posixpath.normpath(link["folder"] + "/" + link["href"])',
            ),
            "import posixpath",
            [
                {"folder": "/a", "href": "b"},
                {"folder": "/a/b", "href": "../c"},
                {"folder": "/a", "href": "./d"},
            ],
        ),
        Bug(
            """
            def outside_the_archive(members):
                return [name for name in members if name.startswith(("../", "/"))]
            """,
            ("name.startswith", "os.path.normpath(name).startswith"),
            "import os",
            [["a", "../b"], ["a/../../b", "a/../b"], ["./../x", "/etc", "c/d/../../e"]],
            (["p/q/../../../r", "p/./q"],),
        ),
    ),
    "grouped-digits": (
        Bug(
            """
            def views(count):
                return f"{count} views"
            """,
            ("{count}", "{count:,}"),
            "",
            [12, 1200, 3456789],
        ),
        Bug(
            """
            def receipt_line(item):
                total = item["price"] * item["quantity"]
                return f"{item['name']}: ${total:.2f}"
            """,
            (":.2f", ":,.2f"),
            "",
            [
                {"name": "pen", "price": 1.5, "quantity": 2},
                {"name": "desk", "price": 600.25, "quantity": 2},
                {"name": "van", "price": 50000, "quantity": 30},
            ],
            ({"name": "ink", "price": 999.5, "quantity": 11},),
        ),
    ),
}
