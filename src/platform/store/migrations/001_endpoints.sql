-- Times are microseconds since 1970. Columns that end in _json hold the protocol's JSON.
CREATE TABLE tenants (
  id BIGINT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  number BIGINT NOT NULL UNIQUE
);
CREATE TABLE tokens (
  hash TEXT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  administrator BIGINT NOT NULL,
  created BIGINT NOT NULL
);
CREATE TABLE nodes (
  id BIGINT PRIMARY KEY,
  node_json TEXT NOT NULL
);
CREATE TABLE endpoints (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  name TEXT NOT NULL,
  created BIGINT NOT NULL,
  deleting BIGINT NOT NULL,
  UNIQUE (tenant_id, name)
);
CREATE TABLE revisions (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  spec_json TEXT NOT NULL,
  created BIGINT NOT NULL,
  state TEXT NOT NULL,
  failure TEXT NOT NULL,
  UNIQUE (endpoint_id, number)
);
CREATE TABLE replicas (
  id BIGINT PRIMARY KEY,
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  revision_id BIGINT NOT NULL REFERENCES revisions (id) ON DELETE CASCADE,
  node_id BIGINT NOT NULL REFERENCES nodes (id),
  allocation_json TEXT NOT NULL,
  state TEXT NOT NULL,
  created BIGINT NOT NULL,
  pid BIGINT NOT NULL,
  start_json TEXT,
  exit_json TEXT,
  ended BIGINT
);
CREATE INDEX replicas_by_endpoint ON replicas (endpoint_id, ended);
CREATE INDEX replicas_by_revision ON replicas (revision_id, created);
CREATE TABLE log_lines (
  tenant_id BIGINT NOT NULL REFERENCES tenants (id),
  endpoint_id BIGINT NOT NULL REFERENCES endpoints (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  sandbox_id BIGINT,
  number_in_sandbox BIGINT NOT NULL,
  written BIGINT NOT NULL,
  origin TEXT NOT NULL,
  stream TEXT NOT NULL,
  line TEXT NOT NULL,
  PRIMARY KEY (endpoint_id, number),
  UNIQUE (sandbox_id, number_in_sandbox)
);
