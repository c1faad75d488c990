CREATE SCHEMA IF NOT EXISTS attestor;

-- Without IF NOT EXISTS, so that a real queue is never taken for the sandbox's.
CREATE TABLE attestor.rekor_submission_queue (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    bundle_sha256 text NOT NULL,
    dsse_payload bytea NOT NULL,
    backend text NOT NULL DEFAULT 'primary',
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'submitting', 'retrying', 'submitted', 'dead_letter')),
    attempt_count integer NOT NULL DEFAULT 0,
    max_attempts integer NOT NULL DEFAULT 5,
    next_retry_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    rekor_uuid text,
    rekor_index bigint,
    last_error text
);

CREATE INDEX ON attestor.rekor_submission_queue (status, next_retry_at) WHERE status IN ('pending', 'retrying');
CREATE INDEX ON attestor.rekor_submission_queue (tenant_id);
CREATE INDEX ON attestor.rekor_submission_queue (tenant_id, bundle_sha256);
CREATE INDEX ON attestor.rekor_submission_queue (status, updated_at) WHERE status = 'dead_letter';
CREATE INDEX ON attestor.rekor_submission_queue (status, updated_at) WHERE status = 'submitted';

CREATE FUNCTION attestor.sandbox_touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at = now();
    RETURN NEW;
END $$;

CREATE TRIGGER update_rekor_queue_updated_at BEFORE UPDATE ON attestor.rekor_submission_queue
    FOR EACH ROW EXECUTE FUNCTION attestor.sandbox_touch();
