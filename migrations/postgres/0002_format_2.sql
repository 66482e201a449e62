-- Format 2. The conventions are those of format 1.

-- The console's forms that have created an account, so that one sent again is known as a repeat.
CREATE TABLE submissions (id TEXT PRIMARY KEY);

-- Windows of a day or longer, as replicas last saw them in Redis.
CREATE TABLE window_counts (
    account_id BIGINT NOT NULL,
    counter BIGINT NOT NULL,
    period BIGINT NOT NULL, -- 0 is the calendar month
    ends_at BIGINT NOT NULL,
    used BIGINT NOT NULL,
    added BIGINT NOT NULL, -- only tells an upsert what to add
    seen_at BIGINT NOT NULL, -- on Redis's clock
    saved_at BIGINT NOT NULL,
    PRIMARY KEY (account_id, counter, period)
);
CREATE INDEX window_counts_by_saving ON window_counts (saved_at, account_id, counter, period);

-- The gateways with Redis that are running.
CREATE TABLE replicas (
    id BIGINT PRIMARY KEY,
    seen_at BIGINT NOT NULL
);
