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
    ),
)
