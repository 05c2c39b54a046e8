-- A blank line separates statements. `migrations.py` fills in what has to be read from stored JSON.
-- `bot` is the id of the bot, or the name of the served agent. While it is NULL, the first to advance the row takes it.
ALTER TABLE conversations ADD COLUMN bot TEXT;

-- A restored backup gives out keys and versions again. `stamp` is a new random number at each commit, so it does not.
ALTER TABLE conversations ADD COLUMN stamp INTEGER NOT NULL DEFAULT 0;

UPDATE conversations SET stamp = /*pg 1e15 * */ random();

-- Why its last turn failed, or the script's error that ended it.
ALTER TABLE conversations ADD COLUMN failure TEXT;

-- 1 from the restore of a backup until the work that was then due has been done.
ALTER TABLE conversations ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;

CREATE INDEX conversations_by_bot ON conversations (bot, key);

CREATE INDEX conversations_failing ON conversations (key) WHERE failure IS NOT NULL;

-- The bots whose entries and memories may be under another name than their id: those from format 1, and renamed ones.
CREATE TABLE bots (
    id TEXT PRIMARY KEY,
    scope TEXT
);

-- Health checks write here.
CREATE TABLE probes (
    number INTEGER PRIMARY KEY,
    filler BLOB NOT NULL
);

-- A short hash of the address of the visitor against whom its tokens count, if there is one.
ALTER TABLE conversations ADD COLUMN visitor TEXT NOT NULL DEFAULT '';

-- `id` is a digest of the type and the content. `size` is what it counts for in its conversation's quota.
CREATE TABLE uploads (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    id TEXT NOT NULL,
    size INTEGER NOT NULL,
    content_type TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (conversation, id)
);

-- `action` is the id of the bot's message, and `rating` is 'up' or 'down'.
CREATE TABLE ratings (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    action INTEGER NOT NULL,
    rating TEXT NOT NULL,
    rated_at REAL NOT NULL,
    PRIMARY KEY (conversation, action)
) WITHOUT ROWID;

CREATE INDEX ratings_by_time ON ratings (rated_at);

-- The embeddings of articles. `digest` is that of the text, and `vector` has a signed byte for each dimension.
CREATE TABLE vectors (
    collection TEXT NOT NULL,
    model TEXT NOT NULL,
    digest BLOB NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (collection, model, digest)
);

-- The embeddings of memories. They are under a memory's own key, so that no other scope shares one and none outlives it.
CREATE TABLE memory_vectors (
    scope INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (scope, slot, model)
) WITHOUT ROWID;

-- When a memory's text was last given to `remember`. While it is NULL, `created_at` stands for it.
ALTER TABLE memories ADD COLUMN stated_at REAL;

-- The low 40 bits of a slot tell the order in which memories were stored.
CREATE INDEX memories_by_serial ON memories (scope, (slot & 1099511627775), type);

-- The running count of its current visit, as the JSON of a `facts.Tally`.
ALTER TABLE conversations ADD COLUMN tally BLOB;

-- What insights count as one conversation: from a start to the next. `storage/facts` describes these four tables.
-- Their times are whole seconds, and each is ordered by bot and time, so that a report reads one range of it.
CREATE TABLE visits (
    bot TEXT NOT NULL,
    at INTEGER NOT NULL,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    first_action INTEGER NOT NULL,
    version TEXT NOT NULL,
    outcome TEXT NOT NULL,
    settles_at INTEGER NOT NULL,
    transfer INTEGER NOT NULL,
    first_reply INTEGER,
    operator_wait INTEGER,
    funnel BLOB NOT NULL,
    PRIMARY KEY (bot, at, conversation, first_action)
) WITHOUT ROWID;

CREATE UNIQUE INDEX visits_by_conversation ON visits (conversation, first_action);

CREATE TABLE questions (
    bot TEXT NOT NULL,
    id TEXT NOT NULL,
    dialog TEXT NOT NULL,
    wording TEXT NOT NULL,
    line INTEGER NOT NULL,
    PRIMARY KEY (bot, id)
) WITHOUT ROWID;

CREATE TABLE misses (
    bot TEXT NOT NULL,
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    number INTEGER NOT NULL,
    action INTEGER NOT NULL,
    version TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    question TEXT NOT NULL,
    said TEXT NOT NULL,
    PRIMARY KEY (bot, kind, at, conversation, number)
) WITHOUT ROWID;

CREATE INDEX misses_by_conversation ON misses (conversation);

CREATE TABLE model_usage (
    bot TEXT NOT NULL,
    at INTEGER NOT NULL,
    model TEXT NOT NULL,
    provider TEXT NOT NULL,
    band INTEGER NOT NULL,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    version TEXT NOT NULL,
    requests INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    PRIMARY KEY (bot, at, model, provider, band, conversation, version)
) WITHOUT ROWID;

CREATE INDEX model_usage_by_conversation ON model_usage (conversation);

-- The claims of its customer's latest token, as JSON. Where there are any, its id alone does not open it.
ALTER TABLE conversations ADD COLUMN claims BLOB;

-- What the conversation's writer keeps during a takeover. Who holds it is decided in `takeovers`.
ALTER TABLE conversations ADD COLUMN pause BLOB;

-- The inputs up to this count do not wait for a turn to end: an operator's, and any that come during a takeover.
ALTER TABLE conversations ADD COLUMN urgent_inputs INTEGER NOT NULL DEFAULT 0;

ALTER TABLE conversations ADD COLUMN closed INTEGER NOT NULL DEFAULT 0;

CREATE INDEX conversations_urgent ON conversations (key) WHERE urgent_inputs > inputs_handled;

CREATE INDEX conversations_by_closed ON conversations (closed, key);

CREATE INDEX conversations_by_time ON conversations (updated_at /*pg , key*/);

-- The conversations that wait for an operator, while `operator` is NULL, or that one holds. `timeout` is how long one
-- may wait, and is NULL unless the bot asked for an operator. `until` is the end of that wait, or of the `lease`.
CREATE TABLE takeovers (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    operator TEXT,
    reason TEXT,
    since REAL NOT NULL,
    until REAL NOT NULL,
    timeout REAL,
    lease REAL NOT NULL,
    PRIMARY KEY (conversation)
) WITHOUT ROWID;

CREATE TABLE tags (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    tag TEXT NOT NULL,
    PRIMARY KEY (conversation, tag)
) WITHOUT ROWID;

CREATE INDEX tags_by_name ON tags (tag, conversation);
