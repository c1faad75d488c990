PRAGMA application_id = 0x696e6462;

-- One row. moved_to is the identity of the store that has taken over from this one.
CREATE TABLE store (format INTEGER NOT NULL, identity TEXT NOT NULL, moved_to TEXT NOT NULL);
INSERT INTO store VALUES (0, lower(hex(randomblob(16))), '');

-- What is fixed at enqueue. A row outlives its job, emptied, to keep the id taken.
-- holder is empty, unless the row only reserves the id for that other job.
CREATE TABLE subjects (
    seq INTEGER PRIMARY KEY, queue TEXT NOT NULL, id TEXT NOT NULL, holder TEXT NOT NULL, content BLOB NOT NULL,
    fixed BLOB NOT NULL, params BLOB NOT NULL, payload BLOB NOT NULL
);
CREATE UNIQUE INDEX subjects_by_id ON subjects (id, queue);

-- What changes, all of it in body. The other columns are there to find and sort by.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY, version INTEGER NOT NULL, stamp INTEGER NOT NULL, grp INTEGER NOT NULL, lane INTEGER NOT NULL,
    due INTEGER NOT NULL, updated INTEGER NOT NULL, tries INTEGER NOT NULL, created INTEGER NOT NULL, tenant_key INTEGER NOT NULL,
    state TEXT NOT NULL, proof TEXT NOT NULL, tenant BLOB NOT NULL, owns TEXT NOT NULL, search BLOB NOT NULL, body BLOB NOT NULL
);
CREATE INDEX jobs_by_group ON jobs (grp, created);
CREATE INDEX jobs_by_due ON jobs (lane, due) WHERE lane <> 0;
CREATE INDEX jobs_by_tenant ON jobs (tenant_key, grp, created) WHERE tenant_key <> 0;
CREATE INDEX jobs_by_owns ON jobs (owns) WHERE owns <> '';

-- A group's counts are the sums of its rows.
CREATE TABLE tallies (
    seq INTEGER PRIMARY KEY, grp INTEGER NOT NULL, jobs INTEGER NOT NULL, tries INTEGER NOT NULL, moved INTEGER NOT NULL, name BLOB NOT NULL
);
CREATE INDEX tallies_by_group ON tallies (grp);

-- job, here and in audit_jobs, is a hash of the queue and the id, which keeps the index small.
CREATE TABLE evidence (
    seq INTEGER PRIMARY KEY, job INTEGER NOT NULL, queue TEXT NOT NULL, id TEXT NOT NULL, digest BLOB NOT NULL, about BLOB NOT NULL, body BLOB NOT NULL
);
CREATE INDEX evidence_by_job ON evidence (job);

CREATE TABLE heads (tree TEXT NOT NULL, size INTEGER NOT NULL, root TEXT NOT NULL, PRIMARY KEY (tree, size, root)) WITHOUT ROWID;

-- revision rises with each transaction that writes marks.
CREATE TABLE marks (queue TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, revision INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (id, queue));
CREATE INDEX marks_by_revision ON marks (revision);

CREATE TABLE docs (kind TEXT NOT NULL, key BLOB NOT NULL, version INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (kind, key));

CREATE TABLE audit (seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, hash TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE audit_jobs (job INTEGER NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (job, seq)) WITHOUT ROWID;
