-- Adds :entries charges of one credit, spread over the 30 days before :now, to a database of freshly imported accounts.
-- Every fifth is the first account's. The rest go round :others accounts, a multiple of four,
-- so each account's previous entry lies a fixed distance back.
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -500000;
PRAGMA temp_store = MEMORY;

CREATE TEMP TABLE payers (place INTEGER PRIMARY KEY, account, token, opening_grant, distance);
INSERT INTO payers
SELECT CAST(substr(accounts.name, length('customer-') + 1) AS INTEGER), accounts.id, tokens.id, last_movement, :others / 4 * 5
FROM accounts JOIN tokens ON tokens.account_id = accounts.id JOIN balances ON balances.account_id = accounts.id;
UPDATE payers SET distance = 5 WHERE place = 0;

CREATE TEMP TABLE start AS SELECT MAX(id) AS base FROM ledger;
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < :entries),
    moments AS (SELECT n, :now - (:entries - n) * (30 * 86400000 / :entries) AS at FROM counter)
INSERT INTO ledger (id, account_id, at, kind, credits, request_id, route, token_id, status, previous_request, previous_movement)
SELECT base + n, account, at, 'charge', -1, printf('req_%012x%016x', at, n), 'search', token, 200,
    iif(n > distance, base + n - distance, NULL), iif(n > distance, base + n - distance, opening_grant)
FROM moments CROSS JOIN start CROSS JOIN payers ON place = iif(n % 5 = 0, 0, 1 + (n - n / 5) % :others);

INSERT INTO usage (day, account_id, route, requests, credits)
SELECT at / 86400000, account_id, 'search', COUNT(*), COUNT(*) FROM ledger WHERE kind = 'charge' GROUP BY 1, 2;

UPDATE balances SET credits = credits - charges, version = version + charges, last_request = newest, last_movement = newest
FROM (SELECT account_id AS account, COUNT(*) AS charges, MAX(id) AS newest FROM ledger NOT INDEXED WHERE kind = 'charge' GROUP BY 1)
WHERE account_id = account;

PRAGMA journal_mode = WAL
