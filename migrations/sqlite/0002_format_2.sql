-- Format 2. The conventions are those of format 1.

-- The console's forms that have created an account, so that one sent again is known as a repeat.
CREATE TABLE submissions (id TEXT PRIMARY KEY);

-- Windows of a day or longer, as replicas last saw them in Redis.
CREATE TABLE window_counts (
    account_id INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    period INTEGER NOT NULL, -- 0 is the calendar month
    slot INTEGER NOT NULL, -- for a sliding window, `ends_at` again; otherwise 0
    ends_at INTEGER NOT NULL,
    used INTEGER NOT NULL,
    added INTEGER NOT NULL, -- only tells an upsert what to add
    seen_at INTEGER NOT NULL, -- on Redis's clock
    saved_at INTEGER NOT NULL,
    PRIMARY KEY (account_id, counter, period, slot)
);
CREATE INDEX window_counts_by_saving ON window_counts (saved_at, account_id, counter, period, slot);
CREATE INDEX window_counts_by_end ON window_counts (ends_at);

-- Part of the name of each of the account's rate counters, so that a reset leaves them all behind.
ALTER TABLE accounts ADD COLUMN limit_resets INTEGER NOT NULL DEFAULT 0;

-- An import's checked lines, until they are applied. They count only once `import_runs` has accepted their stage.
CREATE TABLE import_steps (
    number INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    position INTEGER NOT NULL,
    lines TEXT NOT NULL,
    PRIMARY KEY (number, stage, position)
);
CREATE TABLE import_runs (
    number INTEGER PRIMARY KEY,
    accepted_stage INTEGER NOT NULL
);

-- The gateways with Redis that are running.
CREATE TABLE replicas (
    id INTEGER PRIMARY KEY,
    seen_at INTEGER NOT NULL
);

-- A job's state may also be `expired`: the gateway gave up on it, and it may still deliver.
ALTER TABLE jobs ADD COLUMN node TEXT;
ALTER TABLE jobs ADD COLUMN delivered TEXT;
ALTER TABLE jobs ADD COLUMN missing_since INTEGER;
ALTER TABLE jobs ADD COLUMN contested INTEGER NOT NULL DEFAULT 0;
UPDATE jobs SET state = 'expired' WHERE state = 'failed' AND next_poll > deadline;

-- How a job ended, until a gateway has freed its slots, counted it and sent its cancel.
ALTER TABLE jobs ADD COLUMN follow_up TEXT;
CREATE INDEX ended_jobs_by_poll ON jobs (next_poll) WHERE follow_up IS NOT NULL;

-- Further ids of jobs. One that two accounts have is nobody's.
CREATE TABLE job_aliases (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    account_id BIGINT NOT NULL,
    job_id TEXT NOT NULL,
    PRIMARY KEY (kind, id, account_id)
);

-- How the entry came about, as JSON.
ALTER TABLE ledger ADD COLUMN detail TEXT;

-- A request has one charge, and any number of refunds and entries of the kind `late_charge`.
DROP INDEX ledger_by_request;
CREATE UNIQUE INDEX ledger_by_request ON ledger (request_id, (CASE WHEN kind = 'charge' THEN 0 ELSE id END))
    WHERE request_id IS NOT NULL;

-- Stored responses count against their account's quota.
ALTER TABLE idempotency ADD COLUMN account_id INTEGER;
ALTER TABLE idempotency ADD COLUMN size INTEGER;
CREATE INDEX idempotency_by_account ON idempotency (account_id, expires_at, size, digest, request_id) WHERE size > 0;

-- Always empty. A replica writes to it to find out whether the database takes writes again.
CREATE TABLE write_probe (n INTEGER);
