-- Times are milliseconds since 1970, flags are 0 or 1, and lists and maps are JSON text.

-- One row. Each change to accounts or tokens takes the next revision while it holds this row,
-- so revisions commit in order and a replica that has seen one has seen all before it.
CREATE TABLE meta (
    instance TEXT NOT NULL,
    revision BIGINT NOT NULL
);
INSERT INTO meta VALUES (substr(md5(gen_random_uuid()::text), 1, 12), 0);

CREATE TABLE accounts (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    plan TEXT NOT NULL,
    extended BIGINT NOT NULL,
    suspended BIGINT NOT NULL,
    limits TEXT NOT NULL,
    price TEXT,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX accounts_by_revision ON accounts (revision, id);

CREATE TABLE tokens (
    id BIGINT PRIMARY KEY,
    account_id BIGINT NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    hash TEXT COLLATE "C" NOT NULL UNIQUE,
    previous_hash TEXT,
    previous_until BIGINT,
    limits TEXT NOT NULL,
    routes TEXT NOT NULL,
    expires_at BIGINT,
    revoked BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX tokens_by_revision ON tokens (revision, id);
CREATE INDEX tokens_by_account ON tokens (account_id, created_at, id);

-- What each account's last import said, so that a repeat changes only what differs.
CREATE TABLE imports (
    account_id BIGINT PRIMARY KEY,
    line TEXT NOT NULL
);

-- `credits` is the sum of the account's entries. `last_*` are the heads of its two chains.
CREATE TABLE balances (
    account_id BIGINT PRIMARY KEY,
    credits BIGINT NOT NULL DEFAULT 0,
    version BIGINT NOT NULL DEFAULT 0,
    last_request BIGINT,
    last_movement BIGINT
) WITH (fillfactor = 70);

-- Append-only. An index by account would dirty a random page for each charge, so each entry
-- points instead to its account's previous request, and to its previous movement of credits.
CREATE TABLE ledger (
    id BIGINT PRIMARY KEY,
    account_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL, -- grant, charge, refund or reversal
    credits BIGINT NOT NULL,
    ref TEXT,
    request_id TEXT COLLATE "C",
    route TEXT,
    token_id BIGINT,
    status BIGINT,
    previous_request BIGINT,
    previous_movement BIGINT
);
CREATE SEQUENCE ledger_ids;
CREATE UNIQUE INDEX ledger_by_request ON ledger (request_id, kind) WHERE request_id IS NOT NULL;
CREATE UNIQUE INDEX ledger_by_ref ON ledger (account_id, ref) WHERE ref IS NOT NULL;

-- By day first, so that the rows being updated lie together.
CREATE TABLE usage (
    day BIGINT NOT NULL,
    account_id BIGINT NOT NULL,
    route TEXT COLLATE "C" NOT NULL,
    requests BIGINT NOT NULL,
    credits BIGINT NOT NULL,
    PRIMARY KEY (day, account_id, route)
) WITH (fillfactor = 70);
CREATE INDEX usage_by_account ON usage (account_id, day);

-- Rows outlive their jobs, because an id never changes owner.
CREATE TABLE jobs (
    kind TEXT NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    account_id BIGINT NOT NULL,
    token_id BIGINT NOT NULL,
    request_id TEXT NOT NULL,
    upstream TEXT NOT NULL,
    terms TEXT NOT NULL,
    slots TEXT NOT NULL,
    state TEXT NOT NULL, -- open, done or failed
    opened_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    next_poll BIGINT NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX open_jobs_by_poll ON jobs (next_poll) WHERE state = 'open';
CREATE INDEX open_jobs_by_account ON jobs (account_id) WHERE state = 'open';

-- How many slots of each concurrency counter open jobs have taken.
CREATE TABLE job_slots (
    account_id BIGINT NOT NULL,
    counter BIGINT NOT NULL,
    taken BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (account_id, counter)
);

CREATE TABLE idempotency (
    digest TEXT COLLATE "C" PRIMARY KEY, -- of the account and its key
    fingerprint TEXT NOT NULL,
    request_id TEXT NOT NULL,
    state TEXT NOT NULL, -- running, stored or spent
    claimed_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    answer BYTEA
);
CREATE INDEX idempotency_by_expiry ON idempotency (expires_at);

-- Rate counters of a gateway that has no Redis, in hex.
CREATE TABLE counters (
    name TEXT COLLATE "C" PRIMARY KEY,
    state TEXT NOT NULL
);
