-- A blank line separates statements.
-- `key` is never used again, so rows cached under it stay true after a conversation is deleted and its id reused.
CREATE TABLE conversations (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    user_id TEXT,
    version INTEGER NOT NULL DEFAULT 0,
    updated_at REAL NOT NULL,
    wake_at REAL,
    message_count INTEGER NOT NULL DEFAULT 0,
    action_count INTEGER NOT NULL DEFAULT 0,
    input_count INTEGER NOT NULL DEFAULT 0,
    inputs_handled INTEGER NOT NULL DEFAULT 0,
    state BLOB NOT NULL
);

CREATE INDEX conversations_by_wake ON conversations (wake_at) WHERE wake_at IS NOT NULL;

CREATE INDEX conversations_by_user ON conversations (user_id) WHERE user_id IS NOT NULL;

CREATE TABLE messages (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (conversation, seq)
) WITHOUT ROWID;

CREATE TABLE actions (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (conversation, seq)
) WITHOUT ROWID;

CREATE TABLE inbox (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (conversation, seq)
) WITHOUT ROWID;

CREATE UNIQUE INDEX inbox_by_id ON inbox (conversation, id);

-- `loaded_at` is when a process first loaded the version, and so tells which of two is the newer.
CREATE TABLE programs (
    digest TEXT PRIMARY KEY,
    loaded_at REAL NOT NULL,
    files BLOB NOT NULL
);

CREATE TABLE entries (
    scope TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    expires_at REAL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;

CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;

-- `serial` counts the texts ever remembered in a scope.
CREATE TABLE memory_scopes (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    serial INTEGER NOT NULL
);

CREATE TABLE memories (
    scope INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    id TEXT NOT NULL,
    content TEXT NOT NULL,
    type TEXT NOT NULL,
    importance REAL NOT NULL,
    created_at REAL NOT NULL,
    accessed_at REAL NOT NULL,
    standing REAL NOT NULL,
    fingerprint BLOB NOT NULL,
    terms TEXT NOT NULL,
    PRIMARY KEY (scope, slot)
) WITHOUT ROWID;

CREATE UNIQUE INDEX memories_by_id ON memories (scope, id);

CREATE INDEX memories_by_fingerprint ON memories (scope, fingerprint);

CREATE INDEX memories_by_importance ON memories (scope, type, importance);

CREATE INDEX memories_by_standing ON memories (scope, type, standing);

CREATE TABLE memory_types (
    scope INTEGER NOT NULL,
    type TEXT NOT NULL,
    memories INTEGER NOT NULL,
    length INTEGER NOT NULL,
    PRIMARY KEY (scope, type)
) WITHOUT ROWID;

CREATE TABLE memory_terms (
    scope INTEGER NOT NULL,
    term TEXT NOT NULL,
    memories INTEGER NOT NULL,
    PRIMARY KEY (scope, term)
) WITHOUT ROWID;

CREATE TABLE memory_postings (
    scope INTEGER NOT NULL,
    term TEXT NOT NULL,
    slot INTEGER NOT NULL,
    repeats INTEGER NOT NULL,
    type TEXT NOT NULL,
    PRIMARY KEY (scope, term, slot)
) WITHOUT ROWID;

CREATE INDEX memory_postings_by_density ON memory_postings (scope, term, (slot / repeats), type, repeats)
WHERE repeats > 1;
