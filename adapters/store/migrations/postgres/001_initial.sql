-- The tables are those of sqlite/001_initial.sql, which says what each is for.

CREATE TABLE store (format bigint NOT NULL, identity text NOT NULL, moved_to text NOT NULL);
INSERT INTO store VALUES (0, gen_random_uuid(), '');

-- Each value starts a run of numbers that one transaction may use.
CREATE SEQUENCE subject_runs INCREMENT BY 1048576;

CREATE TABLE subjects (
    seq bigint PRIMARY KEY, queue text COLLATE "C" NOT NULL, id text COLLATE "C" NOT NULL, holder text NOT NULL, content bytea NOT NULL,
    fixed bytea NOT NULL, params bytea NOT NULL, payload bytea NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE UNIQUE INDEX subjects_by_id ON subjects (id, queue);

-- Claims read past dead index entries, so vacuum must not wait for a fifth of a large table to change.
-- Each page leaves room for its rows' next versions, here and in jobs_by_seq: an update that must find or split a page costs more.
CREATE TABLE jobs (
    seq bigint NOT NULL, version bigint NOT NULL, stamp bigint NOT NULL, grp bigint NOT NULL, lane bigint NOT NULL,
    due bigint NOT NULL, updated bigint NOT NULL, tries bigint NOT NULL, created bigint NOT NULL, tenant_key bigint NOT NULL,
    state text NOT NULL, proof text NOT NULL, tenant bytea NOT NULL, owns text COLLATE "C" NOT NULL, search bytea NOT NULL, body bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, fillfactor = 45);
-- subjects keeps seq unique. A primary key here would have every update check the job's older versions.
CREATE INDEX jobs_by_seq ON jobs (seq) WITH (deduplicate_items = off, fillfactor = 30);
ALTER TABLE jobs REPLICA IDENTITY FULL;
CREATE INDEX jobs_by_group ON jobs (grp, created, seq) WITH (deduplicate_items = off);
CREATE INDEX jobs_by_due ON jobs (lane, due, seq) WITH (deduplicate_items = off) WHERE lane <> 0;
CREATE INDEX jobs_by_tenant ON jobs (tenant_key, grp, created, seq) WITH (deduplicate_items = off) WHERE tenant_key <> 0;
CREATE INDEX jobs_by_owns ON jobs (owns) WHERE owns <> '';

CREATE TABLE tallies (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    grp bigint NOT NULL, jobs bigint NOT NULL, tries bigint NOT NULL, moved bigint NOT NULL, name bytea NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX tallies_by_group ON tallies (grp);

CREATE TABLE evidence (
    seq bigint GENERATED ALWAYS AS IDENTITY, job bigint NOT NULL,
    queue text COLLATE "C" NOT NULL, id text COLLATE "C" NOT NULL, digest bytea NOT NULL, about bytea NOT NULL, body bytea NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX evidence_by_job ON evidence (job);

CREATE TABLE heads (tree text COLLATE "C", size bigint, root text COLLATE "C", PRIMARY KEY (tree, size, root));

CREATE TABLE marks (
    queue text COLLATE "C", id text COLLATE "C", version bigint NOT NULL, revision bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (id, queue)
);
CREATE INDEX marks_by_revision ON marks (revision);

CREATE TABLE docs (kind text COLLATE "C", key bytea, version bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (kind, key));

CREATE TABLE audit (seq bigint PRIMARY KEY, at bigint NOT NULL, hash text NOT NULL, body bytea NOT NULL);
ALTER TABLE audit ALTER body SET STORAGE EXTERNAL;
CREATE TABLE audit_jobs (job bigint, seq bigint, PRIMARY KEY (job, seq));

-- SQLite's name for it, so that filters are written once.
CREATE FUNCTION instr(bytea, bytea) RETURNS integer LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT position($2 IN $1)';
