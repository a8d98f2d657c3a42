"""The store's format. Its version is the number of migrations applied; a released one never changes."""

APPLICATION_ID = int.from_bytes(b"mfix")

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            id TEXT NOT NULL UNIQUE,
            started TEXT NOT NULL,
            result TEXT NOT NULL,
            best_version INTEGER NOT NULL DEFAULT 0,
            written_paths TEXT NOT NULL DEFAULT '[]'
        )""",
        """CREATE TABLE versions (
            run TEXT NOT NULL REFERENCES runs (id),
            number INTEGER NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (run, number)
        )""",
        "CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
        """CREATE TABLE files (
            run TEXT NOT NULL,
            number INTEGER NOT NULL,
            path TEXT NOT NULL,
            before TEXT NOT NULL REFERENCES blobs (digest),
            after TEXT NOT NULL REFERENCES blobs (digest),
            PRIMARY KEY (run, number, path)
        )""",
        "CREATE TABLE revisions (run TEXT NOT NULL REFERENCES runs (id), record TEXT NOT NULL)",
        "CREATE INDEX revisions_by_run ON revisions (run)",
        # The rest is what has been learned. An episode is a run that was learned from.
        """CREATE TABLE episodes (
            run TEXT NOT NULL UNIQUE,
            time REAL NOT NULL,
            task TEXT NOT NULL,
            problem TEXT NOT NULL,
            model TEXT NOT NULL,
            playbook INTEGER NOT NULL,
            solved INTEGER NOT NULL,
            calls INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            seconds REAL NOT NULL
        )""",
        "CREATE INDEX episodes_by_playbook ON episodes (model, playbook)",
        "CREATE TABLE signals (run TEXT NOT NULL, source TEXT NOT NULL, is_good INTEGER NOT NULL,"
        " weight REAL NOT NULL, PRIMARY KEY (run, source))",
        """CREATE TABLE outcomes (
            run TEXT NOT NULL,
            model TEXT NOT NULL,
            playbook INTEGER NOT NULL,
            strategy TEXT NOT NULL,
            success REAL NOT NULL,
            was_chosen INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            seconds REAL NOT NULL,
            UNIQUE (run, strategy)
        )""",
        "CREATE INDEX outcomes_by_playbook ON outcomes (model, playbook)",
        """CREATE TABLE rules (
            name TEXT PRIMARY KEY,
            pattern TEXT,
            taught INTEGER NOT NULL DEFAULT 0,
            wins REAL NOT NULL DEFAULT 0,
            chances REAL NOT NULL DEFAULT 0
        )""",
        "CREATE TABLE credits (run TEXT NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (run, rule))",
        """CREATE VIRTUAL TABLE lessons USING fts5 (
            name UNINDEXED, run UNINDEXED, problem UNINDEXED, remedy UNINDEXED, terms
        )""",
        "CREATE TABLE playbooks (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL)",
        "CREATE TABLE switches (playbook INTEGER NOT NULL, time REAL NOT NULL, is_adoption INTEGER NOT NULL)",
    ),
    (
        "CREATE TABLE faults (name TEXT PRIMARY KEY, state TEXT NOT NULL, is_caught INTEGER,"
        " record TEXT NOT NULL)",
        "CREATE TABLE attempts (name TEXT PRIMARY KEY, task TEXT NOT NULL, state TEXT NOT NULL,"
        " record TEXT NOT NULL)",
        "CREATE TABLE adapters (number INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL)",
    ),
)
