CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);

-- The columns before `doc` repeat parts of it, so that listing never parses a finished flight.
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);

CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
CREATE INDEX spend_by_time ON spend (settled, at);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
