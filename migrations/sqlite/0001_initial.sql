-- Times are milliseconds since 1970, flags are 0 or 1, and lists and maps are JSON text.

-- One row. Each change to accounts or tokens takes the next revision while it holds this row,
-- so revisions commit in order and a replica that has seen one has seen all before it.
CREATE TABLE meta (
    instance TEXT NOT NULL,
    revision INTEGER NOT NULL
);
INSERT INTO meta VALUES (lower(hex(randomblob(6))), 0);

-- Accounts and tokens are paged by `(x, id) > (?, ?)`. If `id` were the rowid, SQLite would seek by `x` alone,
-- and scan the rows of one import from their start for every page.
CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    plan TEXT NOT NULL,
    extended INTEGER NOT NULL,
    suspended INTEGER NOT NULL,
    limits TEXT NOT NULL,
    price TEXT,
    created_at INTEGER NOT NULL,
    revision INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX accounts_by_revision ON accounts (revision, id);

CREATE TABLE tokens (
    id INTEGER PRIMARY KEY,
    account_id INTEGER NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    previous_hash TEXT,
    previous_until INTEGER,
    limits TEXT NOT NULL,
    routes TEXT NOT NULL,
    expires_at INTEGER,
    revoked INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    revision INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX tokens_by_revision ON tokens (revision, id);
CREATE INDEX tokens_by_account ON tokens (account_id, created_at, id);

-- What each account's last import said, so that a repeat changes only what differs.
CREATE TABLE imports (
    account_id INTEGER PRIMARY KEY,
    line TEXT NOT NULL
);

-- `credits` is the sum of the account's entries. `last_*` are the heads of its two chains.
CREATE TABLE balances (
    account_id INTEGER PRIMARY KEY,
    credits INTEGER NOT NULL DEFAULT 0,
    version INTEGER NOT NULL DEFAULT 0,
    last_request INTEGER,
    last_movement INTEGER
);

-- Append-only. An index by account would dirty a random page for each charge, so each entry
-- points instead to its account's previous request, and to its previous movement of credits.
CREATE TABLE ledger (
    id INTEGER PRIMARY KEY,
    account_id INTEGER NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL, -- grant, charge, refund or reversal
    credits INTEGER NOT NULL,
    ref TEXT,
    request_id TEXT,
    route TEXT,
    token_id INTEGER,
    status INTEGER,
    previous_request INTEGER,
    previous_movement INTEGER
);
CREATE UNIQUE INDEX ledger_by_request ON ledger (request_id, kind) WHERE request_id IS NOT NULL;
CREATE UNIQUE INDEX ledger_by_ref ON ledger (account_id, ref) WHERE ref IS NOT NULL;

-- By day first, so that the rows being updated lie together.
CREATE TABLE usage (
    day INTEGER NOT NULL,
    account_id INTEGER NOT NULL,
    route TEXT NOT NULL,
    requests INTEGER NOT NULL,
    credits INTEGER NOT NULL,
    PRIMARY KEY (day, account_id, route)
) WITHOUT ROWID;
CREATE INDEX usage_by_account ON usage (account_id, day);

-- Rows outlive their jobs, because an id never changes owner.
CREATE TABLE jobs (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    account_id INTEGER NOT NULL,
    token_id INTEGER NOT NULL,
    request_id TEXT NOT NULL,
    upstream TEXT NOT NULL,
    terms TEXT NOT NULL,
    slots TEXT NOT NULL,
    state TEXT NOT NULL, -- open, done or failed
    opened_at INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    next_poll INTEGER NOT NULL,
    PRIMARY KEY (kind, id)
) WITHOUT ROWID;
CREATE INDEX open_jobs_by_poll ON jobs (next_poll) WHERE state = 'open';
CREATE INDEX open_jobs_by_account ON jobs (account_id) WHERE state = 'open';

-- How many slots of each concurrency counter open jobs have taken.
CREATE TABLE job_slots (
    account_id INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (account_id, counter)
) WITHOUT ROWID;

CREATE TABLE idempotency (
    digest TEXT PRIMARY KEY, -- of the account and its key
    fingerprint TEXT NOT NULL,
    request_id TEXT NOT NULL,
    state TEXT NOT NULL, -- running, stored or spent
    claimed_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    answer BLOB
);
CREATE INDEX idempotency_by_expiry ON idempotency (expires_at);

-- Rate counters of a gateway that has no Redis, in hex.
CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL
) WITHOUT ROWID;
