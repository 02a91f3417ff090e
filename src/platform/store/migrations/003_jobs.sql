-- An element of an array has no spec of its own. end_number counts a tenant's jobs in the order in which they
-- ended, and its elements apart from them, so that one comparison finds those that are too old to keep.
CREATE TABLE jobs (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  number BIGINT NOT NULL,
  name TEXT NOT NULL,
  element BIGINT NOT NULL,
  array_id BIGINT REFERENCES jobs (id) ON DELETE CASCADE,
  array_index BIGINT,
  spec_json TEXT,
  state TEXT NOT NULL,
  job_json TEXT NOT NULL,
  end_number BIGINT
);
CREATE INDEX jobs_by_number ON jobs (tenant_id, element, number);
CREATE INDEX jobs_by_name ON jobs (tenant_id, element, name, number);
CREATE INDEX jobs_by_end ON jobs (tenant_id, element, end_number);
CREATE UNIQUE INDEX jobs_by_array ON jobs (array_id, array_index);
CREATE TABLE runs (
  job_id BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
  attempt BIGINT NOT NULL,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  run_json TEXT NOT NULL,
  ended BIGINT,
  PRIMARY KEY (job_id, attempt)
);
CREATE TABLE workers (
  job_id BIGINT NOT NULL,
  attempt BIGINT NOT NULL,
  worker_rank BIGINT NOT NULL,
  worker_json TEXT NOT NULL,
  PRIMARY KEY (job_id, attempt, worker_rank),
  FOREIGN KEY (job_id, attempt) REFERENCES runs (job_id, attempt) ON DELETE CASCADE
);
CREATE TABLE recent_use (
  tenant_id BIGINT PRIMARY KEY REFERENCES tenants (id),
  micro_gpus BIGINT NOT NULL,
  as_of BIGINT NOT NULL
);

-- A log's owner is now an endpoint or a job, and SQLite cannot drop a foreign key.
CREATE TABLE logs (
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  owner_id BIGINT NOT NULL,
  number BIGINT NOT NULL,
  sandbox_id BIGINT,
  number_in_sandbox BIGINT NOT NULL,
  written BIGINT NOT NULL,
  origin TEXT NOT NULL,
  stream TEXT NOT NULL,
  line TEXT NOT NULL,
  line_end TEXT NOT NULL,
  line_lead TEXT NOT NULL,
  PRIMARY KEY (owner_id, number),
  UNIQUE (sandbox_id, number_in_sandbox)
);
INSERT INTO logs
  SELECT tenant_id, endpoint_id, number, sandbox_id, number_in_sandbox, written, origin, stream, line, 'newline', ''
  FROM log_lines;
DROP TABLE log_lines;
