target: ini.py::IniParser.parse
goal: Read INI text into a mapping of section to options. Values stay text.
cases:
  - call: IniParser().parse("[db]\nHost = localhost\nport=5432")
    expected: {db: {host: localhost, port: "5432"}}
  - name: comments and blank lines
    call: IniParser().parse("; note\n\n[ui]\n#theme = dark\nlang = nb")
    expected: {ui: {lang: nb}}
  - name: options before any header
    call: IniParser(default_section="global").parse("debug = off")
    expected: {global: {debug: off}}
  - name: a section opened twice
    call: IniParser().parse("[a]\nx = old\n[b]\n[a]\nx = new")
    expected: {a: {x: new}, b: {}}
  - call: IniParser().parse("proxy =")
    expected: {main: {proxy: ""}}
  - call: IniParser().parse("[api]\npath = /search?page=2")
    expected: {api: {path: "/search?page=2"}}
  - call: IniParser().parse("greeting = SGVsbG8=")
    expected: {main: {greeting: SGVsbG8=}}
  - call: IniParser().parse("[ldap]\nbase = dc=example,dc=org")
    expected: {ldap: {base: "dc=example,dc=org"}}
  - name: no value
    call: IniParser().parse("[db]\nhost")
    raises: ValueError
  - name: no key
    call: IniParser().parse("= localhost")
    raises: ValueError
holdout:
  - call: IniParser().parse("[build]\nFlags = -DLEVEL=3 -DMODE=Fast")
    expected: {build: {flags: -DLEVEL=3 -DMODE=Fast}}
  - call: IniParser(comment_marks="!").parse("!off\nrule = a == b")
    expected: {main: {rule: a == b}}
