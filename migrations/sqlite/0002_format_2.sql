-- Format 2. The conventions are those of format 1.

-- The console's forms that have created an account, so that one sent again is known as a repeat.
CREATE TABLE submissions (id TEXT PRIMARY KEY);

-- Windows of a day or longer, as replicas last saw them in Redis.
CREATE TABLE window_counts (
    account_id INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    period INTEGER NOT NULL, -- 0 is the calendar month
    ends_at INTEGER NOT NULL,
    used INTEGER NOT NULL,
    added INTEGER NOT NULL, -- only tells an upsert what to add
    seen_at INTEGER NOT NULL, -- on Redis's clock
    saved_at INTEGER NOT NULL,
    PRIMARY KEY (account_id, counter, period)
);
CREATE INDEX window_counts_by_saving ON window_counts (saved_at, account_id, counter, period);

-- The gateways with Redis that are running.
CREATE TABLE replicas (
    id INTEGER PRIMARY KEY,
    seen_at INTEGER NOT NULL
);
