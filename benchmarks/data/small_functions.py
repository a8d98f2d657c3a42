"""Small working functions, each with its goal and five calls. A model wrote them."""


def collapse_spaces(text):
    """Replace each run of whitespace with one space and trim the ends.

    collapse_spaces("a  b")
    collapse_spaces(" a ")
    collapse_spaces("")
    collapse_spaces("a\\tb\\nc")
    collapse_spaces("   ")
    """
    words = text.split()
    return " ".join(words)


def shorten(text, width):
    """Cut text to a width, ending with three dots when there is room.

    shorten("hello world", 8)
    shorten("hello", 5)
    shorten("hello", 4)
    shorten("hello", 3)
    shorten("", 0)
    """
    if len(text) <= width:
        return text
    if width <= 3:
        return text[:width]
    return text[: width - 3] + "..."


def slugify(title):
    """Turn a title into lowercase words joined by hyphens.

    slugify("Hello World")
    slugify(" a--b ")
    slugify("Top 10!")
    slugify("?!")
    slugify("")
    """
    cleaned = "".join(char if char.isalnum() else " " for char in title.lower())
    return "-".join(cleaned.split())


def unquote(text):
    """Remove one matching pair of surrounding quotes.

    unquote("'hi'")
    unquote("\\"a\\"")
    unquote("''")
    unquote("'")
    unquote("'hi")
    """
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return text


def snake_to_camel(name):
    """Convert a snake_case name to camelCase.

    snake_to_camel("user_id")
    snake_to_camel("name")
    snake_to_camel("a_b_c")
    snake_to_camel("max__size")
    snake_to_camel("")
    """
    first, *rest = name.split("_")
    return first + "".join(part.capitalize() for part in rest)


def camel_to_snake(name):
    """Convert a camelCase name to snake_case.

    camel_to_snake("userId")
    camel_to_snake("UserName")
    camel_to_snake("rawHTML")
    camel_to_snake("aB")
    camel_to_snake("")
    """
    result = ""
    for index, char in enumerate(name):
        if index > 0 and char.isupper() and not name[index - 1].isupper():
            result += "_"
        result += char.lower()
    return result


def avatar_initials(name):
    """Give the capital initials of the first and last words of a name.

    avatar_initials("ann lee")
    avatar_initials("Ann B Cole")
    avatar_initials("bo")
    avatar_initials(" x  y ")
    avatar_initials("")
    """
    words = name.upper().split()
    if not words:
        return ""
    if len(words) == 1:
        return words[0][0]
    return words[0][0] + words[-1][0]


def mask_secret(secret, visible):
    """Hide all but the last characters of a secret, or all of a short one.

    mask_secret("abcdef", 2)
    mask_secret("abc", 3)
    mask_secret("abcd", 3)
    mask_secret("abc", 0)
    mask_secret("", 2)
    """
    hidden = len(secret) - visible
    if hidden <= 0:
        return "*" * len(secret)
    return "*" * hidden + secret[hidden:]


def count_label(count, noun):
    """Write a count with its noun, adding an s unless the count is one.

    count_label(0, "file")
    count_label(1, "file")
    count_label(2, "file")
    count_label(11, "row")
    count_label(1, "day")
    """
    suffix = "" if count == 1 else "s"
    return f"{count} {noun}{suffix}"


def join_with_and(words):
    """Join words with commas and a final and.

    join_with_and([])
    join_with_and(["a"])
    join_with_and(["a", "b"])
    join_with_and(["a", "b", "c"])
    join_with_and(["w", "x", "y", "z"])
    """
    if len(words) < 2:
        return "".join(words)
    return ", ".join(words[:-1]) + " and " + words[-1]


def indent_lines(text, spaces):
    """Indent every line that is not blank.

    indent_lines("a", 2)
    indent_lines("a\\nb", 1)
    indent_lines("a\\n\\nb", 2)
    indent_lines("a", 0)
    indent_lines("", 4)
    """
    prefix = " " * spaces
    return "\n".join(prefix + line if line.strip() else line for line in text.split("\n"))


def common_indent(lines):
    """Count the leading spaces shared by all lines that are not blank.

    common_indent(["  a", "   b"])
    common_indent(["a", " b"])
    common_indent(["", "  a"])
    common_indent(["  "])
    common_indent([])
    """
    widths = [len(line) - len(line.lstrip(" ")) for line in lines if line.strip()]
    return min(widths, default=0)


def normalize_newlines(text):
    """Convert Windows and old Mac line endings to line feeds.

    normalize_newlines("a\\r\\nb")
    normalize_newlines("a\\rb")
    normalize_newlines("a\\nb")
    normalize_newlines("\\r\\r\\n")
    normalize_newlines("")
    """
    text = text.replace("\r\n", "\n")
    return text.replace("\r", "\n")


def end_sentence(text):
    """Trim trailing whitespace and add a full stop if closing punctuation is missing.

    end_sentence("Done")
    end_sentence("Done.")
    end_sentence("Why? ")
    end_sentence("Go!")
    end_sentence("")
    """
    text = text.rstrip()
    if not text or text[-1] in ".!?":
        return text
    return text + "."


def escape_html(text):
    """Escape ampersands and angle brackets for HTML text.

    escape_html("<b>")
    escape_html("a & b")
    escape_html("&lt;")
    escape_html("plain")
    escape_html("")
    """
    for char, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        text = text.replace(char, entity)
    return text


def text_between(text, left, right):
    """Get the text between two markers, or None if either is missing.

    text_between("a[b]c", "[", "]")
    text_between("[]", "[", "]")
    text_between("a]", "[", "]")
    text_between("][a", "[", "]")
    text_between("**x**", "**", "**")
    """
    start = text.find(left)
    if start == -1:
        return None
    start += len(left)
    end = text.find(right, start)
    return None if end == -1 else text[start:end]


def replace_last(text, old, new):
    """Replace only the last occurrence of a substring.

    replace_last("a-b-c", "-", "+")
    replace_last("abc", "x", "y")
    replace_last("abc", "ab", "")
    replace_last("aaa", "aa", "b")
    replace_last("", "a", "b")
    """
    index = text.rfind(old)
    if index == -1:
        return text
    return text[:index] + new + text[index + len(old) :]


def first_content_line(text):
    """Get the first line that is not blank, trimmed.

    first_content_line("a\\nb")
    first_content_line("\\n\\nb")
    first_content_line("  \\n c ")
    first_content_line("\\n")
    first_content_line("")
    """
    for line in text.splitlines():
        if line.strip():
            return line.strip()
    return ""


def squeeze_blank_lines(lines):
    """Drop leading empty lines and reduce later runs of them to one.

    squeeze_blank_lines(["a", "", "", "b"])
    squeeze_blank_lines(["", "a"])
    squeeze_blank_lines(["a", ""])
    squeeze_blank_lines(["a", "b"])
    squeeze_blank_lines([])
    """
    kept = []
    for line in lines:
        if line or (kept and kept[-1]):
            kept.append(line)
    return kept


def wrap_words(text, width):
    """Wrap text into lines of a given width without breaking words.

    wrap_words("aa bb cc", 5)
    wrap_words("aa bb", 4)
    wrap_words("a b c", 9)
    wrap_words("lengthy", 3)
    wrap_words("", 5)
    """
    lines = []
    for word in text.split():
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


def ordinal_label(number):
    """Write a non-negative number with its English ordinal suffix.

    ordinal_label(1)
    ordinal_label(22)
    ordinal_label(103)
    ordinal_label(11)
    ordinal_label(113)
    """
    if 11 <= number % 100 <= 13:
        return f"{number}th"
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def fill_template(template, values):
    """Replace each braced key with its value, in dict order.

    fill_template("Hi {n}", {"n": "Al"})
    fill_template("{a}{a}", {"a": 1})
    fill_template("{a}{b}", {"a": 1, "b": 2})
    fill_template("{x}", {})
    fill_template("", {"a": 1})
    """
    for key, value in values.items():
        template = template.replace("{" + key + "}", str(value))
    return template


def dotted_row(label, value, width):
    """Join a label and a value with enough dots to fill a width, at least one.

    dotted_row("Tea", "3", 8)
    dotted_row("Tea", "3", 5)
    dotted_row("Tea", "3", 4)
    dotted_row("Coffee", "12", 2)
    dotted_row("", "", 3)
    """
    gap = width - len(label) - len(value)
    return label + "." * max(gap, 1) + value


def line_and_column(text, offset):
    """Convert a text offset to a line and column counted from one.

    line_and_column("abc", 0)
    line_and_column("abc", 2)
    line_and_column("a\\nb", 1)
    line_and_column("a\\nb", 2)
    line_and_column("a\\n\\nbc", 4)
    """
    before = text[:offset]
    return before.count("\n") + 1, len(before) - before.rfind("\n")


def strip_reply_prefixes(subject):
    """Remove leading Re and Fwd markers from an email subject.

    strip_reply_prefixes("Re: Hi")
    strip_reply_prefixes("RE: fwd: Hi")
    strip_reply_prefixes("Report")
    strip_reply_prefixes(" Re: a: b")
    strip_reply_prefixes("Re:")
    """
    subject = subject.strip()
    while subject.lower().startswith(("re:", "fwd:")):
        subject = subject.split(":", 1)[1].strip()
    return subject


def hashtags(text):
    """List the lowercase hashtags in text without their hash signs.

    hashtags("go #Team")
    hashtags("#a, #b!")
    hashtags("a#b")
    hashtags("# x")
    hashtags("")
    """
    words = [word.rstrip(".,!?") for word in text.lower().split()]
    return [word[1:] for word in words if word.startswith("#") and len(word) > 1]


def parse_flag(text):
    """Read a yes or no setting, giving None when it is unclear.

    parse_flag("yes")
    parse_flag(" ON ")
    parse_flag("0")
    parse_flag("False")
    parse_flag("maybe")
    """
    word = text.strip().lower()
    if word in ("1", "true", "yes", "on"):
        return True
    if word in ("0", "false", "no", "off"):
        return False
    return None


def int_or_default(text, default):
    """Read a signed whole number, falling back to a default.

    int_or_default("42", 0)
    int_or_default(" -7 ", 0)
    int_or_default("+3", 0)
    int_or_default("1.5", 9)
    int_or_default("", 1)
    """
    text = text.strip()
    digits = text[1:] if text.startswith(("+", "-")) else text
    return int(text) if digits.isdecimal() else default


def parse_setting(line):
    """Split a key=value line into a trimmed pair, or give None.

    parse_setting("a=1")
    parse_setting(" a = b=c ")
    parse_setting("a=")
    parse_setting("=1")
    parse_setting("abc")
    """
    key, separator, value = line.partition("=")
    if not separator or not key.strip():
        return None
    return key.strip(), value.strip()


def parse_query(query):
    """Split a query string into a dict of undecoded values.

    parse_query("a=1&b=2")
    parse_query("?q=x")
    parse_query("flag")
    parse_query("a=1&a=2")
    parse_query("")
    """
    params = {}
    for part in query.lstrip("?").split("&"):
        key, _, value = part.partition("=")
        if key:
            params[key] = value
    return params


def build_query(params):
    """Join already encoded parameters in key order, skipping None values.

    build_query({"a": 1})
    build_query({"b": 2, "a": 1})
    build_query({"a": None})
    build_query({"n": 0, "q": ""})
    build_query({})
    """
    pairs = [f"{key}={params[key]}" for key in sorted(params) if params[key] is not None]
    return "&".join(pairs)


def parse_version(text):
    """Read a version as three numbers, padding missing ones with zero.

    parse_version("1.2.3")
    parse_version("v2.10")
    parse_version("7")
    parse_version("1.x")
    parse_version("1.2.3.4")
    """
    parts = text.lstrip("v").split(".")
    if len(parts) > 3 or not all(part.isdecimal() for part in parts):
        return None
    return tuple([int(part) for part in parts] + [0] * (3 - len(parts)))


def bump_version(version, level):
    """Raise the major, minor or patch number of a version tuple.

    bump_version((1, 2, 3), "major")
    bump_version((1, 2, 3), "minor")
    bump_version((1, 2, 3), "patch")
    bump_version((0, 9, 9), "minor")
    bump_version((0, 0, 0), "patch")
    """
    major, minor, patch = version
    if level == "major":
        return major + 1, 0, 0
    if level == "minor":
        return major, minor + 1, 0
    return major, minor, patch + 1


def split_host_port(address, default):
    """Split a host name from its port, using a default port if none is given.

    split_host_port("db:5432", 80)
    split_host_port("db", 80)
    split_host_port("db:", 443)
    split_host_port(":8000", 80)
    split_host_port("db:0", 80)
    """
    host, _, port = address.partition(":")
    return host, int(port) if port.isdecimal() else default


def hex_to_rgb(color):
    """Convert a three or six digit hex colour to a tuple, or give None.

    hex_to_rgb("#ff8000")
    hex_to_rgb("#FA0")
    hex_to_rgb("010203")
    hex_to_rgb("#12")
    hex_to_rgb("#ggg")
    """
    digits = color.lstrip("#").lower()
    if len(digits) == 3:
        digits = "".join(char * 2 for char in digits)
    if len(digits) != 6 or any(char not in "0123456789abcdef" for char in digits):
        return None
    return tuple(int(digits[start : start + 2], 16) for start in (0, 2, 4))


def rgb_to_hex(red, green, blue):
    """Write a colour as hex, limiting each channel to one byte.

    rgb_to_hex(0, 0, 0)
    rgb_to_hex(255, 255, 255)
    rgb_to_hex(1, 16, 171)
    rgb_to_hex(256, 0, 9)
    rgb_to_hex(-1, 128, 0)
    """
    channels = [max(0, min(value, 255)) for value in (red, green, blue)]
    return "#" + "".join(f"{value:02x}" for value in channels)


def split_tags(text):
    """Split comma-separated tags into a sorted lowercase list without repeats.

    split_tags("b,a")
    split_tags(" A , a ")
    split_tags("x,,y,")
    split_tags("one")
    split_tags("")
    """
    tags = {part.strip().lower() for part in text.split(",")}
    return sorted(tag for tag in tags if tag)


def expand_pages(spec):
    """Expand a page selection such as 1-3,5 into page numbers.

    expand_pages("1-3,5")
    expand_pages("4")
    expand_pages("2-2")
    expand_pages("3-1")
    expand_pages("")
    """
    pages = []
    for part in spec.replace(",", " ").split():
        first, _, last = part.partition("-")
        pages.extend(range(int(first), int(last or first) + 1))
    return pages


def parse_heading(line):
    """Get the level and title of a Markdown heading, or None.

    parse_heading("# Top")
    parse_heading("###### Low ")
    parse_heading("####### No")
    parse_heading("#tag")
    parse_heading(" text")
    """
    rest = line.lstrip("#")
    level = len(line) - len(rest)
    if not 1 <= level <= 6 or not rest.startswith(" "):
        return None
    return level, rest.strip()


def parse_checkbox(line):
    """Get the state and text of a Markdown task line, or None.

    parse_checkbox("- [ ] buy")
    parse_checkbox("- [x] pay")
    parse_checkbox("  - [X] go")
    parse_checkbox("- item")
    parse_checkbox("")
    """
    line = line.strip()
    if line[:6] not in ("- [ ] ", "- [x] ", "- [X] "):
        return None
    return line[3] != " ", line[6:].strip()


def csv_field(text):
    """Quote a CSV field only when its content needs it.

    csv_field("abc")
    csv_field("a,b")
    csv_field("5\\" nail")
    csv_field("a\\nb")
    csv_field("")
    """
    if any(char in text for char in ',"\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


def strip_comment(line):
    """Remove a hash comment that starts a line or follows whitespace.

    strip_comment("a = 1 # one")
    strip_comment("# all")
    strip_comment("page#top")
    strip_comment("a # b # c")
    strip_comment("x ")
    """
    for index, char in enumerate(line):
        if char == "#" and (index == 0 or line[index - 1].isspace()):
            return line[:index].rstrip()
    return line.rstrip()


def parse_byte_size(text):
    """Read a size with an optional K, M or G suffix as bytes, or give None.

    parse_byte_size("512")
    parse_byte_size("2k")
    parse_byte_size("1M")
    parse_byte_size(" 3G ")
    parse_byte_size("K")
    """
    text = text.strip().upper()
    factor = {"K": 1024, "M": 1024**2, "G": 1024**3}.get(text[-1:], 1)
    digits = text[:-1] if factor > 1 else text
    return int(digits) * factor if digits.isdecimal() else None


def format_byte_size(size):
    """Write a byte count in whole binary units up to GiB, rounding down.

    format_byte_size(0)
    format_byte_size(1023)
    format_byte_size(1024)
    format_byte_size(5242880)
    format_byte_size(1073741824)
    """
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size} {unit}"
        size //= 1024
    return f"{size} GiB"


def split_mailbox(text):
    """Split a mailbox into its display name and address.

    split_mailbox("Al <a@b.test>")
    split_mailbox("a@b.test")
    split_mailbox("<a@b.test>")
    split_mailbox(" A B <c@d> ")
    split_mailbox("Al <a")
    """
    text = text.strip()
    if "<" not in text or not text.endswith(">"):
        return "", text
    name, _, address = text[:-1].rpartition("<")
    return name.strip(), address


def split_options(args):
    """Separate dashed options from positional arguments, honouring a double dash.

    split_options(["-v", "a"])
    split_options(["--all"])
    split_options(["-a", "--", "-b"])
    split_options(["-"])
    split_options([])
    """
    stop = args.index("--") if "--" in args else len(args)
    options = [arg for arg in args[:stop] if arg.startswith("-") and arg != "-"]
    return options, [arg for arg in args[:stop] if arg not in options] + args[stop + 1 :]


def column_number(letters):
    """Convert spreadsheet column letters to a number counted from one.

    column_number("A")
    column_number("Z")
    column_number("AA")
    column_number("bc")
    column_number("")
    """
    number = 0
    for char in letters.upper():
        number = number * 26 + ord(char) - ord("A") + 1
    return number


def file_extension(path):
    """Get the lowercase extension of a path without its dot.

    file_extension("a.TXT")
    file_extension("a.tar.gz")
    file_extension(".profile")
    file_extension("v1.0/notes")
    file_extension("a.")
    """
    name = path.rsplit("/", 1)[-1]
    stem, _, extension = name.rpartition(".")
    return extension.lower() if stem else ""


def join_url(base, path):
    """Append a path to a base with exactly one slash between them.

    join_url("api", "v1")
    join_url("api/", "/v1")
    join_url("api//", "v1/")
    join_url("api", "")
    join_url("", "v1")
    """
    if not path:
        return base
    return base.rstrip("/") + "/" + path.lstrip("/")


def resolve_dots(path):
    """Resolve dot segments in an absolute path.

    resolve_dots("/a/./b")
    resolve_dots("/a/../b")
    resolve_dots("/../a")
    resolve_dots("/a//b/")
    resolve_dots("/")
    """
    parts = []
    for part in path.split("/"):
        if part == "..":
            parts = parts[:-1]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def breadcrumbs(path):
    """List the absolute path of each level leading down to a path.

    breadcrumbs("/a/b/c")
    breadcrumbs("/a")
    breadcrumbs("a/b/")
    breadcrumbs("/a//b")
    breadcrumbs("/")
    """
    parts = [part for part in path.split("/") if part]
    return ["/" + "/".join(parts[:end]) for end in range(1, len(parts) + 1)]


def unused_name(name, taken):
    """Add the lowest numeric suffix from two upward if a name is taken.

    unused_name("a", [])
    unused_name("a", ["a"])
    unused_name("a", ["a", "a-2"])
    unused_name("a", ["a-2"])
    unused_name("a", ["a", "a-3"])
    """
    candidate, number = name, 2
    while candidate in taken:
        candidate = f"{name}-{number}"
        number += 1
    return candidate


def format_cents(cents):
    """Write cents as dollars with thousands separators.

    format_cents(0)
    format_cents(5)
    format_cents(100)
    format_cents(123456)
    format_cents(-1)
    """
    sign = "-" if cents < 0 else ""
    dollars, rest = divmod(abs(cents), 100)
    return f"{sign}${dollars:,}.{rest:02d}"


def parse_price(text):
    """Read a non-negative dollar price as cents, or give None.

    parse_price("$1.25")
    parse_price("1,200")
    parse_price("3.5")
    parse_price("1.234")
    parse_price("free")
    """
    whole, _, fraction = text.strip().lstrip("$").replace(",", "").partition(".")
    fraction = fraction.ljust(2, "0")
    if not whole.isdecimal() or not fraction.isdecimal() or len(fraction) > 2:
        return None
    return int(whole) * 100 + int(fraction)


def discounted_price(cents, percent):
    """Take zero to a hundred percent off a price, rounding half up.

    discounted_price(1000, 25)
    discounted_price(99, 50)
    discounted_price(500, 0)
    discounted_price(500, 101)
    discounted_price(500, -1)
    """
    percent = max(0, min(percent, 100))
    return (cents * (100 - percent) + 50) // 100


def split_gross(gross, rate):
    """Split a price that includes percentage tax into net and tax cents.

    split_gross(120, 20)
    split_gross(100, 0)
    split_gross(999, 19)
    split_gross(3, 20)
    split_gross(0, 20)
    """
    divisor = 100 + rate
    net = (gross * 100 + divisor // 2) // divisor
    return net, gross - net


def split_bill(cents, people):
    """Share a bill evenly, giving spare cents to the first people.

    split_bill(90, 3)
    split_bill(100, 3)
    split_bill(2, 4)
    split_bill(50, 1)
    split_bill(50, 0)
    """
    if people <= 0:
        return []
    share, spare = divmod(cents, people)
    return [share + 1] * spare + [share] * (people - spare)


def shipping_fee(subtotal, free_from, fee):
    """Charge shipping unless the basket is empty or reaches the free threshold.

    shipping_fee(49, 50, 5)
    shipping_fee(50, 50, 5)
    shipping_fee(51, 50, 5)
    shipping_fee(0, 50, 5)
    shipping_fee(1, 50, 7)
    """
    if subtotal == 0 or subtotal >= free_from:
        return 0
    return fee


def basket_total(basket, prices):
    """Total the quantities in a basket, skipping items with no price.

    basket_total({"a": 2}, {"a": 5})
    basket_total({"a": 1, "b": 3}, {"a": 5, "b": 2})
    basket_total({"x": 1}, {})
    basket_total({"a": 0}, {"a": 5})
    basket_total({}, {})
    """
    total = 0
    for item, quantity in basket.items():
        total += prices.get(item, 0) * quantity
    return total


def multibuy_cost(quantity, price, group):
    """Price items when one in each full group is free.

    multibuy_cost(2, 10, 3)
    multibuy_cost(3, 10, 3)
    multibuy_cost(7, 10, 3)
    multibuy_cost(0, 10, 2)
    multibuy_cost(4, 10, 0)
    """
    free = quantity // group if group > 0 else 0
    return (quantity - free) * price


def redeem_gift_card(total, balance):
    """Give the amount still due and the balance left after using a gift card.

    redeem_gift_card(50, 20)
    redeem_gift_card(20, 50)
    redeem_gift_card(30, 30)
    redeem_gift_card(0, 10)
    redeem_gift_card(10, 0)
    """
    used = min(total, balance)
    return total - used, balance - used


def late_fee(days, grace, daily, cap):
    """Charge a daily fee after a grace period, up to a cap.

    late_fee(0, 3, 5, 20)
    late_fee(3, 3, 5, 20)
    late_fee(4, 3, 5, 20)
    late_fee(7, 3, 5, 20)
    late_fee(30, 3, 5, 20)
    """
    if days <= grace:
        return 0
    return min((days - grace) * daily, cap)


def tier_price(quantity, tiers):
    """Find the price of the highest quantity tier reached, or None.

    tier_price(9, [(1, 5), (10, 4)])
    tier_price(10, [(1, 5), (10, 4)])
    tier_price(20, [(10, 4), (1, 5)])
    tier_price(0, [(1, 5)])
    tier_price(3, [])
    """
    price = None
    for minimum, amount in sorted(tiers):
        if quantity >= minimum:
            price = amount
    return price


def weekly_pay(hours, rate):
    """Work out pay with time and a half past forty hours, rounding down.

    weekly_pay(0, 10)
    weekly_pay(39, 10)
    weekly_pay(40, 10)
    weekly_pay(41, 15)
    weekly_pay(50, 20)
    """
    overtime = max(hours - 40, 0)
    return hours * rate + overtime * rate // 2


def unused_refund(price, used, days):
    """Refund the unused days of a subscription, rounding down.

    unused_refund(300, 10, 30)
    unused_refund(300, 0, 30)
    unused_refund(100, 29, 30)
    unused_refund(300, 31, 30)
    unused_refund(300, 0, 0)
    """
    if days <= 0 or used >= days:
        return 0
    return price * (days - used) // days


def first_overdraft(balance, changes):
    """Find the index of the first change that leaves a balance negative.

    first_overdraft(10, [-5, -6])
    first_overdraft(10, [-10])
    first_overdraft(0, [-1, 5])
    first_overdraft(0, [5, -3])
    first_overdraft(5, [])
    """
    for index, change in enumerate(changes):
        balance += change
        if balance < 0:
            return index
    return None


def reorder_quantity(stock, minimum, target):
    """Order up to the target once stock falls to the minimum.

    reorder_quantity(6, 5, 20)
    reorder_quantity(5, 5, 20)
    reorder_quantity(0, 5, 20)
    reorder_quantity(-2, 5, 20)
    reorder_quantity(5, 5, 4)
    """
    if stock > minimum:
        return 0
    return max(target - stock, 0)


def parking_charge(minutes, hourly):
    """Charge for each started hour, with stays up to fifteen minutes free.

    parking_charge(0, 3)
    parking_charge(15, 3)
    parking_charge(16, 3)
    parking_charge(60, 3)
    parking_charge(61, 3)
    """
    if minutes <= 15:
        return 0
    return (minutes + 59) // 60 * hourly


def format_playtime(seconds):
    """Write seconds as m:ss, or as h:mm:ss from one hour up.

    format_playtime(0)
    format_playtime(61)
    format_playtime(3599)
    format_playtime(3600)
    format_playtime(7325)
    """
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}:{minutes:02d}:{seconds:02d}"
    return f"{minutes}:{seconds:02d}"


def parse_duration(text):
    """Add up space-separated amounts such as 1h 30m as seconds, or give None.

    parse_duration("1h 30m")
    parse_duration("45s")
    parse_duration("2d")
    parse_duration("5x")
    parse_duration("h")
    """
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    total = 0
    for part in text.split():
        if part[-1] not in units or not part[:-1].isdecimal():
            return None
        total += int(part[:-1]) * units[part[-1]]
    return total


def time_ago(seconds):
    """Describe an age in its largest whole unit.

    time_ago(59)
    time_ago(60)
    time_ago(3599)
    time_ago(3600)
    time_ago(172800)
    """
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size}{unit} ago"
    return "just now"


def parse_clock(text):
    """Read a 24-hour time as minutes after midnight, or give None.

    parse_clock("00:00")
    parse_clock("23:59")
    parse_clock("24:00")
    parse_clock("9:60")
    parse_clock("noon")
    """
    hours, _, minutes = text.partition(":")
    if not hours.isdecimal() or not minutes.isdecimal():
        return None
    if int(hours) > 23 or int(minutes) > 59:
        return None
    return int(hours) * 60 + int(minutes)


def twelve_hour_label(hour, minute):
    """Write a 24-hour time with am or pm.

    twelve_hour_label(0, 0)
    twelve_hour_label(11, 59)
    twelve_hour_label(12, 0)
    twelve_hour_label(13, 5)
    twelve_hour_label(23, 30)
    """
    suffix = "am" if hour < 12 else "pm"
    return f"{hour % 12 or 12}:{minute:02d} {suffix}"


def shift_clock(hour, minute, delta):
    """Move a time of day by some minutes, wrapping at midnight.

    shift_clock(9, 0, 30)
    shift_clock(9, 45, 15)
    shift_clock(23, 59, 1)
    shift_clock(0, 0, -1)
    shift_clock(5, 5, 1440)
    """
    total = (hour * 60 + minute + delta) % 1440
    return divmod(total, 60)


def in_quiet_hours(hour, start, end):
    """Check whether an hour is in a half-open window that may cross midnight.

    in_quiet_hours(22, 22, 7)
    in_quiet_hours(3, 22, 7)
    in_quiet_hours(7, 22, 7)
    in_quiet_hours(13, 13, 15)
    in_quiet_hours(9, 9, 9)
    """
    if start <= end:
        return start <= hour < end
    return hour >= start or hour < end


def month_length(year, month):
    """Count the days in a Gregorian month.

    month_length(2024, 2)
    month_length(1900, 2)
    month_length(2000, 2)
    month_length(2023, 4)
    month_length(2023, 12)
    """
    if month == 2:
        return 29 if year % 4 == 0 and (year % 100 != 0 or year % 400 == 0) else 28
    return 30 if month in (4, 6, 9, 11) else 31


def add_months(year, month, count):
    """Move a year and month by a number of months.

    add_months(2024, 1, 1)
    add_months(2024, 11, 1)
    add_months(2024, 12, 1)
    add_months(2024, 1, -1)
    add_months(2024, 6, 24)
    """
    years, index = divmod(month - 1 + count, 12)
    return year + years, index + 1


def age_on(born, today):
    """Count the full years between two year, month and day tuples.

    age_on((2000, 5, 9), (2020, 5, 9))
    age_on((2000, 5, 9), (2020, 5, 8))
    age_on((2000, 5, 9), (2020, 6, 1))
    age_on((2000, 2, 29), (2001, 2, 28))
    age_on((2020, 1, 1), (2020, 1, 1))
    """
    years = today[0] - born[0]
    if today[1:] < born[1:]:
        years -= 1
    return years


def fiscal_quarter(month, first_month):
    """Find the quarter of a month in a year that starts at a given month.

    fiscal_quarter(1, 1)
    fiscal_quarter(3, 1)
    fiscal_quarter(4, 1)
    fiscal_quarter(3, 4)
    fiscal_quarter(10, 4)
    """
    elapsed = (month - first_month) % 12
    return elapsed // 3 + 1


def working_days(weekday, days):
    """Count the weekdays in a run of days, with Monday as zero.

    working_days(0, 5)
    working_days(0, 7)
    working_days(5, 2)
    working_days(4, 11)
    working_days(2, 0)
    """
    weeks, rest = divmod(days, 7)
    return weeks * 5 + sum(1 for offset in range(rest) if (weekday + offset) % 7 < 5)


def format_utc_offset(minutes):
    """Write an offset in minutes as a signed hh:mm, or Z for zero.

    format_utc_offset(0)
    format_utc_offset(60)
    format_utc_offset(330)
    format_utc_offset(-210)
    format_utc_offset(-1)
    """
    if minutes == 0:
        return "Z"
    hours, rest = divmod(abs(minutes), 60)
    sign = "+" if minutes > 0 else "-"
    return f"{sign}{hours:02d}:{rest:02d}"


def retry_delays(first, cap, attempts):
    """List retry delays that double up to a cap.

    retry_delays(1, 60, 4)
    retry_delays(2, 5, 4)
    retry_delays(9, 5, 2)
    retry_delays(1, 5, 1)
    retry_delays(1, 5, 0)
    """
    delays = []
    for attempt in range(attempts):
        delays.append(min(first * 2**attempt, cap))
    return delays


def seconds_left(done, total, elapsed):
    """Estimate the seconds left at the pace so far, or None before any progress.

    seconds_left(5, 10, 20)
    seconds_left(0, 10, 5)
    seconds_left(10, 10, 30)
    seconds_left(1, 4, 7)
    seconds_left(12, 10, 9)
    """
    if done <= 0:
        return None
    return max(total - done, 0) * elapsed // done


def is_expired(created, lifetime, now):
    """Check whether a lifetime has run out, where None means never.

    is_expired(10, 5, 14)
    is_expired(10, 5, 15)
    is_expired(10, 5, 16)
    is_expired(10, None, 99)
    is_expired(10, 0, 10)
    """
    if lifetime is None:
        return False
    return now >= created + lifetime


def debounce_times(times, gap):
    """Keep sorted times that come at least a gap after the last one kept.

    debounce_times([0, 1, 5], 5)
    debounce_times([0, 3, 6], 5)
    debounce_times([2, 2], 0)
    debounce_times([7], 3)
    debounce_times([], 3)
    """
    kept = []
    for moment in times:
        if not kept or moment - kept[-1] >= gap:
            kept.append(moment)
    return kept


def batches(items, size):
    """Split a list into batches of a size, giving none if the size is not positive.

    batches([1, 2, 3, 4], 2)
    batches([1, 2, 3], 2)
    batches([1, 2], 1)
    batches([], 3)
    batches([1], 0)
    """
    if size <= 0:
        return []
    return [items[start : start + size] for start in range(0, len(items), size)]


def unique_ignoring_case(words):
    """Keep the first spelling of each word, ignoring case.

    unique_ignoring_case(["a", "A"])
    unique_ignoring_case(["B", "a", "b"])
    unique_ignoring_case(["x", "y"])
    unique_ignoring_case(["", ""])
    unique_ignoring_case([])
    """
    seen = {}
    for word in words:
        seen.setdefault(word.casefold(), word)
    return list(seen.values())


def first_present(values, default):
    """Get the first value that is not None, or a default.

    first_present([None, 2, 3], 9)
    first_present([0, 1], 9)
    first_present([""], "x")
    first_present([None], 9)
    first_present([], 9)
    """
    for value in values:
        if value is not None:
            return value
    return default


def item_at(items, index, default):
    """Get a list item by index, or a default when out of range.

    item_at([4, 5], 0, 9)
    item_at([4, 5], 2, 9)
    item_at([4, 5], -2, 9)
    item_at([4, 5], -3, 9)
    item_at([], 0, None)
    """
    if -len(items) <= index < len(items):
        return items[index]
    return default


def fit_length(items, length, filler):
    """Pad or cut a list to an exact length.

    fit_length([1], 3, 0)
    fit_length([1, 2, 3], 2, 0)
    fit_length([1, 2], 2, 0)
    fit_length([], 1, None)
    fit_length([1], 0, 0)
    """
    kept = items[:length]
    return kept + [filler] * (length - len(kept))


def move_up(items, index):
    """Copy a list with one item moved a place toward the front if possible.

    move_up([1, 2, 3], 1)
    move_up([1, 2, 3], 2)
    move_up([1, 2, 3], 0)
    move_up([1, 2, 3], 3)
    move_up([], 0)
    """
    result = list(items)
    if 0 < index < len(result):
        result[index - 1], result[index] = result[index], result[index - 1]
    return result


def toggle_selection(selected, item):
    """Remove an item from a selection if present, or else add it.

    toggle_selection([1, 2], 1)
    toggle_selection([1, 2], 3)
    toggle_selection([], 1)
    toggle_selection([1], 1)
    toggle_selection([1, 2, 1], 1)
    """
    if item in selected:
        return [other for other in selected if other != item]
    return selected + [item]


def push_recent(recent, item, limit):
    """Put an item first in a recent list of limited length.

    push_recent([1, 2], 3, 5)
    push_recent([1, 2], 2, 5)
    push_recent([1, 2], 3, 2)
    push_recent([], 1, 1)
    push_recent([1], 2, 0)
    """
    others = [other for other in recent if other != item]
    return ([item] + others)[:limit]


def next_in_cycle(options, current):
    """Get the next option, wrapping around and starting over for an unknown one.

    next_in_cycle([1, 2, 3], 1)
    next_in_cycle([1, 2, 3], 3)
    next_in_cycle([1, 2], 9)
    next_in_cycle([5], 5)
    next_in_cycle([], 1)
    """
    if not options:
        return None
    if current not in options:
        return options[0]
    return options[(options.index(current) + 1) % len(options)]


def fill_forward(values):
    """Replace each None with the last known value before it.

    fill_forward([1, None, None])
    fill_forward([None, 2])
    fill_forward([1, 0, None])
    fill_forward([3, 4])
    fill_forward([])
    """
    filled, last = [], None
    for value in values:
        if value is not None:
            last = value
        filled.append(last)
    return filled


def trim_empty_cells(row):
    """Drop empty strings and None values from the end of a row.

    trim_empty_cells(["a", "", None])
    trim_empty_cells(["", "a"])
    trim_empty_cells([1, 0])
    trim_empty_cells([""])
    trim_empty_cells([])
    """
    end = len(row)
    while end > 0 and row[end - 1] in ("", None):
        end -= 1
    return row[:end]


def list_changes(old, new):
    """List the items added and the items removed between two lists.

    list_changes([1, 2], [2, 3])
    list_changes([], [1])
    list_changes([1], [])
    list_changes([1, 2], [2, 1])
    list_changes([], [])
    """
    added = [item for item in new if item not in old]
    removed = [item for item in old if item not in new]
    return added, removed


def split_on_marker(items, marker):
    """Split a list into groups at each marker.

    split_on_marker([1, 0, 2, 3], 0)
    split_on_marker([0, 1], 0)
    split_on_marker([1, 0], 0)
    split_on_marker([1, 2], 0)
    split_on_marker([], 0)
    """
    groups = [[]]
    for item in items:
        if item == marker:
            groups.append([])
        else:
            groups[-1].append(item)
    return groups


def deal_tasks(tasks, workers):
    """Hand out tasks to workers in turn.

    deal_tasks([1, 2, 3, 4], 2)
    deal_tasks([1, 2, 3], 2)
    deal_tasks([1], 3)
    deal_tasks([1, 2], 1)
    deal_tasks([1], 0)
    """
    if workers <= 0:
        return []
    return [tasks[start::workers] for start in range(workers)]


def pinned_first(items, pinned):
    """Move pinned items to the front, otherwise keeping the order.

    pinned_first([1, 2, 3], [3])
    pinned_first([1, 2, 3], [3, 2])
    pinned_first([1, 2], [])
    pinned_first([1, 2], [9])
    pinned_first([], [1])
    """
    top = [item for item in items if item in pinned]
    return top + [item for item in items if item not in pinned]


def trailing_failures(results):
    """Count the failures since the last success.

    trailing_failures([True, False, False])
    trailing_failures([False, True])
    trailing_failures([False])
    trailing_failures([False, True, False])
    trailing_failures([])
    """
    count = 0
    for passed in results:
        count = 0 if passed else count + 1
    return count


def meter_usage(readings):
    """List the usage between readings, treating a drop as a reset to zero.

    meter_usage([1, 4, 9])
    meter_usage([5, 5])
    meter_usage([9, 2])
    meter_usage([3])
    meter_usage([])
    """
    usage = []
    for before, after in zip(readings, readings[1:]):
        usage.append(after - before if after >= before else after)
    return usage


def column_widths(rows):
    """Find the widest cell in each column of a possibly ragged table.

    column_widths([["a", "bb"], ["ccc", "d"]])
    column_widths([["a"], ["b", "cc"]])
    column_widths([[100, 2]])
    column_widths([[""]])
    column_widths([])
    """
    widths = {}
    for row in rows:
        for index, cell in enumerate(row):
            widths[index] = max(widths.get(index, 0), len(str(cell)))
    return list(widths.values())


def leaderboard_ranks(scores):
    """Rank scores from the highest, letting ties share a place.

    leaderboard_ranks([5, 9, 7])
    leaderboard_ranks([9, 9, 7])
    leaderboard_ranks([3, 3])
    leaderboard_ranks([0])
    leaderboard_ranks([])
    """
    ordered = sorted(scores, reverse=True)
    return [ordered.index(score) + 1 for score in scores]


def take_within_budget(costs, budget):
    """Take costs from the front until the next one would exceed a budget.

    take_within_budget([2, 3, 4], 5)
    take_within_budget([2, 3], 9)
    take_within_budget([6, 1], 5)
    take_within_budget([0, 1], 0)
    take_within_budget([], 5)
    """
    for index, cost in enumerate(costs):
        if cost > budget:
            return costs[:index]
        budget -= cost
    return list(costs)


def page_items(items, page, size):
    """Get one page of a list, counting pages from one.

    page_items([1, 2, 3], 1, 2)
    page_items([1, 2, 3], 2, 2)
    page_items([1, 2, 3], 3, 2)
    page_items([1, 2, 3], 0, 2)
    page_items([1, 2], 2, 1)
    """
    if page < 1:
        return []
    start = (page - 1) * size
    return items[start : start + size]


def page_count(total, size):
    """Count the pages needed for some items, always at least one.

    page_count(0, 10)
    page_count(10, 10)
    page_count(11, 10)
    page_count(3, 1)
    page_count(5, 0)
    """
    if total <= 0 or size <= 0:
        return 1
    return (total + size - 1) // size


def nearby_pages(page, last, reach):
    """List the page numbers within reach of the current page.

    nearby_pages(5, 9, 2)
    nearby_pages(1, 9, 2)
    nearby_pages(9, 9, 2)
    nearby_pages(1, 1, 3)
    nearby_pages(4, 9, 0)
    """
    first = max(1, page - reach)
    return list(range(first, min(last, page + reach) + 1))


def pick_keys(data, keys):
    """Copy only the listed keys that a dict has.

    pick_keys({"a": 1, "b": 2}, ["a"])
    pick_keys({"a": 1}, ["x", "a"])
    pick_keys({"a": None}, ["a"])
    pick_keys({"a": 1}, [])
    pick_keys({}, ["a"])
    """
    picked = {}
    for key in keys:
        if key in data:
            picked[key] = data[key]
    return picked


def apply_overrides(defaults, overrides):
    """Merge overrides into a copy of the defaults, ignoring None values.

    apply_overrides({"a": 1}, {"a": 2})
    apply_overrides({"a": 1}, {"a": None})
    apply_overrides({"a": 1}, {"a": 0})
    apply_overrides({"a": 1}, {"b": 2})
    apply_overrides({}, {})
    """
    merged = dict(defaults)
    for key, value in overrides.items():
        if value is not None:
            merged[key] = value
    return merged


def get_dotted(data, path):
    """Follow a dotted path through nested dicts, giving None if it breaks.

    get_dotted({"a": {"b": 1}}, "a.b")
    get_dotted({"a": 0}, "a")
    get_dotted({"a": 1}, "a.b")
    get_dotted({"a": {}}, "a.b")
    get_dotted({}, "a")
    """
    for key in path.split("."):
        if not isinstance(data, dict) or key not in data:
            return None
        data = data[key]
    return data


def nest_value(path, value):
    """Wrap a value in nested dicts named by a dotted path.

    nest_value("a", 1)
    nest_value("a.b", 2)
    nest_value("a.b.c", None)
    nest_value("", 3)
    nest_value("a..b", [])
    """
    for key in reversed(path.split(".")):
        if key:
            value = {key: value}
    return value


def rename_keys(data, names):
    """Copy a dict with some keys renamed.

    rename_keys({"a": 1}, {"a": "x"})
    rename_keys({"a": 1}, {})
    rename_keys({"a": 1, "b": 2}, {"a": "b", "b": "a"})
    rename_keys({"a": 1}, {"z": "y"})
    rename_keys({}, {})
    """
    renamed = {}
    for key, value in data.items():
        renamed[names.get(key, key)] = value
    return renamed


def changed_keys(old, new):
    """List in order the keys that were added, removed or changed.

    changed_keys({"a": 1}, {"a": 2})
    changed_keys({"a": 1}, {"a": 1})
    changed_keys({}, {"a": None})
    changed_keys({"b": 1}, {"a": 1})
    changed_keys({}, {})
    """
    keys = sorted(set(old) | set(new))
    return [key for key in keys if key not in old or key not in new or old[key] != new[key]]


def totals_by_category(entries):
    """Sum category and amount pairs by category.

    totals_by_category([("a", 1), ("a", 2)])
    totals_by_category([("a", 1), ("b", 2)])
    totals_by_category([("a", 5), ("a", -5)])
    totals_by_category([("x", 0)])
    totals_by_category([])
    """
    totals = {}
    for category, amount in entries:
        totals[category] = totals.get(category, 0) + amount
    return totals


def members_by_role(roles):
    """Turn a dict of names and roles into sorted names for each role.

    members_by_role({"al": "dev"})
    members_by_role({"bo": "dev", "al": "dev"})
    members_by_role({"al": "dev", "bo": "ops"})
    members_by_role({"al": None})
    members_by_role({})
    """
    members = {}
    for name in sorted(roles):
        members.setdefault(roles[name], []).append(name)
    return members


def index_records(records, field):
    """Index records by a field, skipping those without it and keeping the last repeat.

    index_records([{"id": 1}, {"id": 2}], "id")
    index_records([{"id": 1}, {"id": 1, "x": 2}], "id")
    index_records([{"x": 1}], "id")
    index_records([{"n": 0}], "n")
    index_records([], "id")
    """
    index = {}
    for record in records:
        if field in record:
            index[record[field]] = record
    return index


def rows_to_records(rows):
    """Turn table rows into dicts keyed by the header row.

    rows_to_records([["a", "b"], [1, 2]])
    rows_to_records([["a"], [1], [2]])
    rows_to_records([["a", "b"], [1]])
    rows_to_records([["a"]])
    rows_to_records([])
    """
    if not rows:
        return []
    return [dict(zip(rows[0], row)) for row in rows[1:]]


def redact_fields(data, sensitive):
    """Copy a dict with sensitive values hidden, ignoring the case of keys.

    redact_fields({"pin": 1}, ["pin"])
    redact_fields({"PIN": 1, "n": 2}, ["pin"])
    redact_fields({"pin": 1}, ["PIN"])
    redact_fields({"a": 1}, [])
    redact_fields({}, ["pin"])
    """
    hidden = {name.lower() for name in sensitive}
    return {key: "***" if key.lower() in hidden else value for key, value in data.items()}


def header_value(headers, name):
    """Look up a header regardless of case, or give None.

    header_value({"Age": "1"}, "age")
    header_value({"age": "1"}, "AGE")
    header_value({"A": "1", "B": "2"}, "b")
    header_value({"A": "1"}, "x")
    header_value({}, "a")
    """
    for key, value in headers.items():
        if key.lower() == name.lower():
            return value
    return None


def settings_with_prefix(settings, prefix):
    """Select settings with a prefix and lowercase the rest of each name.

    settings_with_prefix({"APP_X": 1}, "APP_")
    settings_with_prefix({"X": 1}, "APP_")
    settings_with_prefix({"A_X": 1, "B_Y": 2}, "B_")
    settings_with_prefix({"K": 1}, "")
    settings_with_prefix({}, "A")
    """
    selected = {}
    for key, value in settings.items():
        if key.startswith(prefix):
            selected[key[len(prefix) :].lower()] = value
    return selected


def stock_shortfall(needed, stock):
    """Give the missing quantity of each item that is short.

    stock_shortfall({"a": 5}, {"a": 2})
    stock_shortfall({"a": 2}, {"a": 2})
    stock_shortfall({"a": 1}, {})
    stock_shortfall({"a": 1}, {"a": 9})
    stock_shortfall({}, {"a": 1})
    """
    gaps = {item: count - stock.get(item, 0) for item, count in needed.items()}
    return {item: gap for item, gap in gaps.items() if gap > 0}


def poll_winner(votes):
    """Name the option with the most votes, or None if there is no single leader.

    poll_winner({"a": 3, "b": 1})
    poll_winner({"a": 2, "b": 2})
    poll_winner({"a": 1, "b": 1, "c": 2})
    poll_winner({"a": 1})
    poll_winner({})
    """
    best = max(votes.values(), default=0)
    leaders = [option for option, count in votes.items() if count == best]
    return leaders[0] if len(leaders) == 1 else None


def ready_tasks(needs, done):
    """List unfinished tasks whose prerequisites are all done.

    ready_tasks({"a": [], "b": ["a"]}, [])
    ready_tasks({"a": [], "b": ["a"]}, ["a"])
    ready_tasks({"c": ["a", "b"]}, ["a"])
    ready_tasks({"a": []}, ["a"])
    ready_tasks({}, [])
    """
    waiting = [task for task in sorted(needs) if task not in done]
    return [task for task in waiting if all(step in done for step in needs[task])]


def resolve_alias(name, aliases):
    """Follow aliases to a final name, giving None for a loop.

    resolve_alias("a", {"a": "b"})
    resolve_alias("a", {"a": "b", "b": "c"})
    resolve_alias("x", {"a": "b"})
    resolve_alias("a", {"a": "b", "b": "a"})
    resolve_alias("a", {})
    """
    seen = set()
    while name in aliases:
        if name in seen:
            return None
        seen.add(name)
        name = aliases[name]
    return name


def choose_locale(wanted, available, default):
    """Pick a locale, falling back to its language and then a default.

    choose_locale("fr-CA", ["fr", "fr-CA"], "en")
    choose_locale("fr-CA", ["fr"], "en")
    choose_locale("de", ["fr"], "en")
    choose_locale("fr", ["fr-CA"], "en")
    choose_locale("", [], "en")
    """
    for candidate in (wanted, wanted.split("-")[0]):
        if candidate in available:
            return candidate
    return default


def expand_command(prefix, commands):
    """Find the command that a prefix names exactly or uniquely, or None.

    expand_command("st", ["stop", "run"])
    expand_command("st", ["stop", "start"])
    expand_command("go", ["go", "goto"])
    expand_command("x", ["run"])
    expand_command("", [])
    """
    if prefix in commands:
        return prefix
    matches = [command for command in commands if command.startswith(prefix)]
    return matches[0] if len(matches) == 1 else None


def shared_span(first, second):
    """Get the overlap of two half-open spans, or None.

    shared_span((1, 5), (3, 8))
    shared_span((1, 3), (3, 5))
    shared_span((1, 9), (2, 4))
    shared_span((6, 8), (1, 2))
    shared_span((1, 2), (1, 2))
    """
    start = max(first[0], second[0])
    end = min(first[1], second[1])
    return (start, end) if start < end else None


def enclosing_span(spans):
    """Get the smallest span that covers all the given spans, or None.

    enclosing_span([(1, 2), (5, 8)])
    enclosing_span([(1, 9), (2, 3)])
    enclosing_span([(4, 6), (-1, 0)])
    enclosing_span([(3, 3)])
    enclosing_span([])
    """
    if not spans:
        return None
    return min(start for start, _ in spans), max(end for _, end in spans)


def can_book(bookings, start, end):
    """Check that a slot has positive length and clashes with no booking.

    can_book([(1, 3)], 3, 5)
    can_book([(1, 3)], 2, 4)
    can_book([(5, 7)], 3, 5)
    can_book([], 4, 4)
    can_book([(1, 2), (4, 5)], 3, 9)
    """
    if start >= end:
        return False
    return all(end <= low or start >= high for low, high in bookings)


def next_free_time(bookings, earliest, length):
    """Find the first start time at which a meeting fits around bookings.

    next_free_time([], 9, 1)
    next_free_time([(9, 10)], 9, 1)
    next_free_time([(10, 11)], 9, 1)
    next_free_time([(12, 14), (10, 11)], 9, 2)
    next_free_time([(1, 2)], 9, 1)
    """
    for start, end in sorted(bookings):
        if earliest + length <= start:
            break
        earliest = max(earliest, end)
    return earliest


def cut_span(span, hole):
    """List what remains of a half-open span after removing another.

    cut_span((1, 9), (3, 5))
    cut_span((1, 9), (1, 4))
    cut_span((1, 9), (8, 12))
    cut_span((2, 4), (1, 9))
    cut_span((1, 3), (5, 7))
    """
    if hole[0] >= hole[1]:
        return [span] if span[0] < span[1] else []
    pieces = [(span[0], min(span[1], hole[0])), (max(span[0], hole[1]), span[1])]
    return [(start, end) for start, end in pieces if start < end]


def download_ranges(size, chunk):
    """Split a file size into inclusive byte ranges.

    download_ranges(10, 5)
    download_ranges(11, 5)
    download_ranges(2, 1)
    download_ranges(0, 5)
    download_ranges(5, 0)
    """
    if chunk <= 0:
        return []
    return [(start, min(start + chunk, size) - 1) for start in range(0, size, chunk)]


def range_label(low, high):
    """Describe a range whose ends may be missing.

    range_label(1, 5)
    range_label(3, 3)
    range_label(None, 5)
    range_label(0, None)
    range_label(None, None)
    """
    if low is None:
        return "any" if high is None else f"up to {high}"
    if high is None:
        return f"{low} or more"
    return str(low) if low == high else f"{low} to {high}"


def within_limits(value, low, high):
    """Check a value against inclusive limits, where None means no limit.

    within_limits(1, 1, 5)
    within_limits(5, None, 5)
    within_limits(-1, 0, 5)
    within_limits(6, 1, 5)
    within_limits(99, 1, None)
    """
    if low is not None and value < low:
        return False
    return high is None or value <= high


def scroll_to_show(top, height, row):
    """Move the top of a view as little as needed to show a row.

    scroll_to_show(5, 3, 4)
    scroll_to_show(5, 3, 5)
    scroll_to_show(5, 3, 7)
    scroll_to_show(5, 3, 8)
    scroll_to_show(0, 1, 9)
    """
    if row < top:
        return row
    if row >= top + height:
        return row - height + 1
    return top


def looks_like_email(text):
    """Check roughly for a name, one at sign and a dotted domain without whitespace.

    looks_like_email("a@b.test")
    looks_like_email("a@b")
    looks_like_email("@b.test")
    looks_like_email("a b@c.test")
    looks_like_email("a@b.")
    """
    name, _, domain = text.partition("@")
    if not name or "@" in domain or any(char.isspace() for char in text):
        return False
    labels = domain.split(".")
    return len(labels) >= 2 and all(labels)


def is_username(name):
    """Check for three to twelve ASCII letters, digits or underscores starting with a letter.

    is_username("a_1")
    is_username("ab")
    is_username("1abc")
    is_username("abcdefghijkl")
    is_username("a-b")
    """
    if not 3 <= len(name) <= 12 or not name.isascii():
        return False
    return name[0].isalpha() and name.replace("_", "").isalnum()


def is_port(text):
    """Check whether text is a port number from 1 to 65535.

    is_port("1")
    is_port("0")
    is_port("65535")
    is_port("65536")
    is_port("http")
    """
    if not text.isascii() or not text.isdigit():
        return False
    return 1 <= int(text) <= 65535


def is_host_label(label):
    """Check whether text is a valid single part of a host name.

    is_host_label("web-1")
    is_host_label("a")
    is_host_label("-web")
    is_host_label("a_b")
    is_host_label("")
    """
    if not 1 <= len(label) <= 63 or label != label.strip("-"):
        return False
    return label.isascii() and label.replace("-", "").isalnum()


def missing_fields(form, required):
    """List the required fields that are absent, None or blank.

    missing_fields({"a": "x"}, ["a"])
    missing_fields({"a": " "}, ["a"])
    missing_fields({"a": 0}, ["a", "b"])
    missing_fields({"a": None}, ["a"])
    missing_fields({}, [])
    """
    missing = []
    for field in required:
        value = form.get(field)
        if value is None or (isinstance(value, str) and not value.strip()):
            missing.append(field)
    return missing


def matches_mask(text, mask):
    """Check text against a mask in which a hash stands for any digit.

    matches_mask("12-3", "##-#")
    matches_mask("1a", "##")
    matches_mask("1/2", "#-#")
    matches_mask("123", "##")
    matches_mask("", "")
    """
    if len(text) != len(mask):
        return False
    return all(char.isdecimal() if slot == "#" else char == slot for char, slot in zip(text, mask))


def length_error(text, shortest, longest):
    """Say whether trimmed text is too short or too long, or give None.

    length_error("a", 2, 4)
    length_error("ab", 2, 4)
    length_error("abcd", 2, 4)
    length_error("abcde", 2, 4)
    length_error(" a ", 2, 4)
    """
    length = len(text.strip())
    if length < shortest:
        return "too short"
    return "too long" if length > longest else None


def ragged_rows(rows):
    """List the indexes of rows whose length differs from the first row's.

    ragged_rows([[1, 2], [3, 4]])
    ragged_rows([[1, 2], [3]])
    ragged_rows([[1], [2, 3], []])
    ragged_rows([[1]])
    ragged_rows([])
    """
    if not rows:
        return []
    return [index for index, row in enumerate(rows) if len(row) != len(rows[0])]


def should_retry(status, attempt, limit):
    """Retry a timeout, rate limit or server error while attempts remain.

    should_retry(500, 1, 3)
    should_retry(429, 2, 3)
    should_retry(404, 1, 3)
    should_retry(503, 3, 3)
    should_retry(600, 0, 3)
    """
    if attempt >= limit:
        return False
    return status in (408, 429) or 500 <= status <= 599


def accepts_media_type(pattern, media_type):
    """Match a media type against a pattern that may end in a wildcard.

    accepts_media_type("*/*", "text/css")
    accepts_media_type("text/*", "text/css")
    accepts_media_type("text/*", "image/png")
    accepts_media_type("text/css", "text/css")
    accepts_media_type("text/css", "text/csv")
    """
    if pattern == "*/*":
        return True
    if pattern.endswith("/*"):
        return media_type.startswith(pattern[:-1])
    return pattern == media_type


def percent_done(done, total):
    """Give progress as a whole percentage, counting an empty job as finished.

    percent_done(0, 8)
    percent_done(2, 3)
    percent_done(8, 8)
    percent_done(9, 8)
    percent_done(0, 0)
    """
    if total <= 0:
        return 100
    return min(done * 100 // total, 100)


def progress_bar(percent, width):
    """Draw a text progress bar of a given inner width.

    progress_bar(0, 4)
    progress_bar(50, 4)
    progress_bar(99, 4)
    progress_bar(150, 4)
    progress_bar(-5, 2)
    """
    filled = max(0, min(percent, 100)) * width // 100
    return "[" + "#" * filled + "-" * (width - filled) + "]"


def snap_to_step(value, step):
    """Round to the nearest multiple of a positive step, with halves going up.

    snap_to_step(14, 10)
    snap_to_step(15, 10)
    snap_to_step(-15, 10)
    snap_to_step(7, 1)
    snap_to_step(7, 0)
    """
    if step <= 0:
        return value
    return (value + step // 2) // step * step


def fit_width(width, height, limit):
    """Shrink a picture to a width limit while keeping its proportions.

    fit_width(800, 600, 400)
    fit_width(400, 300, 400)
    fit_width(100, 50, 400)
    fit_width(900, 1, 10)
    fit_width(11, 7, 10)
    """
    if width <= limit:
        return width, height
    return limit, max(1, height * limit // width)


def average_rating(counts):
    """Average a dict of ratings and their counts in tenths, rounding half up.

    average_rating({5: 1})
    average_rating({4: 1, 5: 1})
    average_rating({1: 3, 2: 1})
    average_rating({3: 0})
    average_rating({})
    """
    votes = sum(counts.values())
    if votes == 0:
        return None
    points = sum(rating * count for rating, count in counts.items())
    return (points * 10 + votes // 2) // votes


def nearest_size(sizes, wanted):
    """Pick the closest size, preferring the larger on a tie.

    nearest_size([16, 32], 20)
    nearest_size([16, 32], 24)
    nearest_size([16, 32], 99)
    nearest_size([8], 8)
    nearest_size([], 5)
    """
    if not sizes:
        return None
    return min(sizes, key=lambda size: (abs(size - wanted), -size))


def badge_text(count, cap):
    """Write a notification count, blank at zero and with a plus above a cap.

    badge_text(0, 99)
    badge_text(1, 99)
    badge_text(99, 99)
    badge_text(100, 99)
    badge_text(-1, 9)
    """
    if count <= 0:
        return ""
    return f"{cap}+" if count > cap else str(count)


def compass_point(degrees):
    """Name the nearest of eight compass points for a whole-degree bearing.

    compass_point(22)
    compass_point(23)
    compass_point(180)
    compass_point(359)
    compass_point(-90)
    """
    points = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
    return points[(degrees + 22) % 360 // 45]


def permission_letters(digit):
    """Write one octal permission digit in rwx form.

    permission_letters(0)
    permission_letters(7)
    permission_letters(4)
    permission_letters(2)
    permission_letters(5)
    """
    flags = ((4, "r"), (2, "w"), (1, "x"))
    return "".join(letter if digit & bit else "-" for bit, letter in flags)


def pack_counts(quantity, per_box):
    """Give the full boxes and loose items for a quantity.

    pack_counts(12, 6)
    pack_counts(13, 6)
    pack_counts(5, 6)
    pack_counts(0, 6)
    pack_counts(4, 0)
    """
    if per_box <= 0:
        return 0, quantity
    return divmod(quantity, per_box)


def heater_on(temperature, low, high, running):
    """Switch a heater on below low and off above high, else leave it as it is.

    heater_on(17, 18, 21, False)
    heater_on(18, 18, 21, False)
    heater_on(20, 18, 21, True)
    heater_on(21, 18, 21, True)
    heater_on(22, 18, 21, True)
    """
    if temperature < low:
        return True
    if temperature > high:
        return False
    return running


def step_toward(current, target, step):
    """Move a value toward a target by at most one step.

    step_toward(0, 10, 3)
    step_toward(9, 10, 3)
    step_toward(10, 0, 4)
    step_toward(1, 0, 4)
    step_toward(5, 5, 2)
    """
    if current < target:
        return min(current + step, target)
    return max(current - step, target)


def group_characters(code, size):
    """Regroup a code into space-separated blocks of a size.

    group_characters("12345678", 4)
    group_characters("12345", 2)
    group_characters("1 23 4", 2)
    group_characters("", 3)
    group_characters("a b", 0)
    """
    code = code.replace(" ", "")
    if size <= 0:
        return code
    return " ".join(code[start : start + size] for start in range(0, len(code), size))


def preview_names(names, limit):
    """List the first few names and count the rest.

    preview_names(["a", "b"], 2)
    preview_names(["a", "b", "c"], 2)
    preview_names(["a"], 3)
    preview_names(["a", "b"], 0)
    preview_names([], 2)
    """
    shown = ", ".join(names[:limit])
    extra = len(names) - limit
    if extra <= 0:
        return shown
    return f"{shown} +{extra} more".lstrip()
