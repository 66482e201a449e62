SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.accounts (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    plan text NOT NULL,
    extended bigint NOT NULL,
    suspended bigint NOT NULL,
    limits text NOT NULL,
    price text,
    created_at bigint NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.balances (
    account_id bigint NOT NULL,
    credits bigint DEFAULT 0 NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    last_request bigint,
    last_movement bigint
)
WITH (fillfactor='70');
CREATE TABLE public.counters (
    name text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL
);
CREATE TABLE public.idempotency (
    digest text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    request_id text NOT NULL,
    state text NOT NULL,
    claimed_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    answer bytea
);
CREATE TABLE public.imports (
    account_id bigint NOT NULL,
    line text NOT NULL
);
CREATE TABLE public.job_slots (
    account_id bigint NOT NULL,
    counter bigint NOT NULL,
    taken bigint NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE public.jobs (
    kind text NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    account_id bigint NOT NULL,
    token_id bigint NOT NULL,
    request_id text NOT NULL,
    upstream text NOT NULL,
    terms text NOT NULL,
    slots text NOT NULL,
    state text NOT NULL,
    opened_at bigint NOT NULL,
    deadline bigint NOT NULL,
    next_poll bigint NOT NULL
);
CREATE TABLE public.ledger (
    id bigint NOT NULL,
    account_id bigint NOT NULL,
    at bigint NOT NULL,
    kind text NOT NULL,
    credits bigint NOT NULL,
    ref text,
    request_id text COLLATE pg_catalog."C",
    route text,
    token_id bigint,
    status bigint,
    previous_request bigint,
    previous_movement bigint
);
CREATE SEQUENCE public.ledger_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.meta (
    instance text NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.tokens (
    id bigint NOT NULL,
    account_id bigint NOT NULL,
    name text NOT NULL,
    hash text NOT NULL COLLATE pg_catalog."C",
    previous_hash text,
    previous_until bigint,
    limits text NOT NULL,
    routes text NOT NULL,
    expires_at bigint,
    revoked bigint NOT NULL,
    created_at bigint NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.usage (
    day bigint NOT NULL,
    account_id bigint NOT NULL,
    route text NOT NULL COLLATE pg_catalog."C",
    requests bigint NOT NULL,
    credits bigint NOT NULL
)
WITH (fillfactor='70');
INSERT INTO public._sqlx_migrations VALUES (1, 'initial', '2026-12-10 12:00:00.995807+00', true, '\x6e8c3f138b017d57c853956636430d41c8b3ba37795438ecfdc699948843300f2fa5583d0b0d6a1ec1378bac3800582f', 24076837);
INSERT INTO public.accounts VALUES (1, 'acme', 'pro', 1, 0, '{}', '0.80', 1796904001030, 2);
INSERT INTO public.accounts VALUES (2, 'Müller & Söhne', 'free', 0, 0, '{"quota":"5/day"}', NULL, 1796904001235, 8);
INSERT INTO public.balances VALUES (2, 70, 1, NULL, 2);
INSERT INTO public.balances VALUES (1, 443, 6, 7, 7);
INSERT INTO public.counters VALUES ('00000000000000010000000000000000', '0080a340fd257a420080a340fd257a420070ef31fd257a4200000000000018400000000000b07b40');
INSERT INTO public.counters VALUES ('00000000000000016314458ae6eb3955', '0080a340fd257a420080a340fd257a420070ef31fd257a420000000000000840000000000000f03f');
INSERT INTO public.counters VALUES ('0000000000000001a96d19942807cc60', '00901bea15267a4200000000000008400000000000003e4000c0fb31fd257a4200000000000024400000000070999441');
INSERT INTO public.counters VALUES ('0000000000000001f534264077aa168b', '000040bde82c7a4200000000000000400000000000000000');
INSERT INTO public.idempotency VALUES ('b5278e799036364b476f5fbd479d26a75856b1f3a3db6a4804800fae4aac086e', 'd1be1753d923161f655f54bd5be776ed69edf33037912cdf307f9560432906cb', 'req_01a25fd31faaeaed444c836e8ad2', 'stored', 1796904001451, 1796990401459, '\x3230300a7365727665723a42617365485454502f302e3620507974686f6e2f332e31312e370a636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a636f6e74656e742d6c656e6774683a370a0a7b226e223a317d');
INSERT INTO public.imports VALUES (2, '{"account":{"plan":null,"extended":null,"suspended":null,"limits":{"quota":"5/day"}},"credits":70,"tokens":{"395d2f886d04ae1ae334ddbec583b1c224632a64c950dbd4622dc556225335d4":[7701205647911609376,{"name":"old","limits":{},"routes":null,"expires":"30days"}]}}');
INSERT INTO public.job_slots VALUES (1, 7139407772171057493, 1, 3);
INSERT INTO public.jobs VALUES ('crawl', 'ended', 1, 7602811396047221766, 'req_01a25fd31fbd1df51e4762171657', 'default', '{"reserved":10,"each":1,"count":"pages"}', '[{"account":1,"key":7139407772171057493}]', 'done', 1796904001479, 1796925601479, 1796904008420);
INSERT INTO public.jobs VALUES ('crawl', 'open', 1, 7602811396047221766, 'req_01a25fd31fd5f4e8d500d98fc1bc', 'default', '{"reserved":50,"each":1,"count":"pages"}', '[{"account":1,"key":7139407772171057493}]', 'open', 1796904001494, 1796925601494, 1796904008490);
INSERT INTO public.ledger VALUES (1, 1, 1796904001056, 'grant', 500, 'opening', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger VALUES (2, 2, 1796904001241, 'grant', 70, 'import_5581b5560e2adb51', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger VALUES (3, 1, 1796904001459, 'charge', -3, NULL, 'req_01a25fd31faaeaed444c836e8ad2', 'work', 7602811396047221766, 200, NULL, 1);
INSERT INTO public.ledger VALUES (4, 1, 1796904001465, 'charge', 0, NULL, 'req_01a25fd31fb887a7e09ea037ce4e', 'work', 7602811396047221766, 500, 3, NULL);
INSERT INTO public.ledger VALUES (5, 1, 1796904001480, 'charge', -10, NULL, 'req_01a25fd31fbd1df51e4762171657', 'crawl', 7602811396047221766, 200, 4, 3);
INSERT INTO public.ledger VALUES (6, 1, 1796904001489, 'refund', 6, NULL, 'req_01a25fd31fbd1df51e4762171657', 'crawl', 7602811396047221766, 200, NULL, 5);
INSERT INTO public.ledger VALUES (7, 1, 1796904001494, 'charge', -50, NULL, 'req_01a25fd31fd5f4e8d500d98fc1bc', 'crawl', 7602811396047221766, 200, 5, 6);
INSERT INTO public.meta VALUES ('b4c4ee25699f', 8);
INSERT INTO public.tokens VALUES (7602811396047221766, 1, 'main', '9b0d3f232d9219e60f2148ea66ffa753f46242a06400902a85e61714e35d8f0f', NULL, NULL, '{}', '[]', NULL, 0, 1796904001083, 3);
INSERT INTO public.tokens VALUES (7332737843996744238, 1, 'rotated', '6f4c8acc3046138d06eb60ddc664ee25213904f7137616da8a68a59301cbd122', 'fb70cff1f955d4a85859a4e25a9cd17f97561f417bb86545c840045da62fb3b3', 1796907601161, '{"steady":"7/day"}', '["ping","balance"]', NULL, 0, 1796904001110, 6);
INSERT INTO public.tokens VALUES (2375716426976471282, 1, 'revoked', 'e520712ee0537abed09bc0b7a0fa79c8b6bb0b614943f845132d9330bb5f9f4d', NULL, NULL, '{}', '[]', NULL, 1, 1796904001135, 7);
INSERT INTO public.tokens VALUES (7701205647911609376, 2, 'old', '395d2f886d04ae1ae334ddbec583b1c224632a64c950dbd4622dc556225335d4', NULL, NULL, '{}', '[]', 1799496001235, 0, 1796904001235, 8);
INSERT INTO public.usage VALUES (20797, 1, 'work', 2, 3);
INSERT INTO public.usage VALUES (20797, 1, 'crawl', 2, 54);
SELECT pg_catalog.setval('public.ledger_ids', 7, true);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_name_key UNIQUE (name);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.balances
    ADD CONSTRAINT balances_pkey PRIMARY KEY (account_id);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.idempotency
    ADD CONSTRAINT idempotency_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.imports
    ADD CONSTRAINT imports_pkey PRIMARY KEY (account_id);
ALTER TABLE ONLY public.job_slots
    ADD CONSTRAINT job_slots_pkey PRIMARY KEY (account_id, counter);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (kind, id);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (day, account_id, route);
CREATE INDEX accounts_by_revision ON public.accounts USING btree (revision, id);
CREATE INDEX idempotency_by_expiry ON public.idempotency USING btree (expires_at);
CREATE UNIQUE INDEX ledger_by_ref ON public.ledger USING btree (account_id, ref) WHERE (ref IS NOT NULL);
CREATE UNIQUE INDEX ledger_by_request ON public.ledger USING btree (request_id, kind) WHERE (request_id IS NOT NULL);
CREATE INDEX open_jobs_by_account ON public.jobs USING btree (account_id) WHERE (state = 'open'::text);
CREATE INDEX open_jobs_by_poll ON public.jobs USING btree (next_poll) WHERE (state = 'open'::text);
CREATE INDEX tokens_by_account ON public.tokens USING btree (account_id, created_at, id);
CREATE INDEX tokens_by_revision ON public.tokens USING btree (revision, id);
CREATE INDEX usage_by_account ON public.usage USING btree (account_id, day);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_account_id_fkey FOREIGN KEY (account_id) REFERENCES public.accounts(id);
