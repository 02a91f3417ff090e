-- A deleted tenant keeps its row, so that its number is never reused, and gives up its name.
ALTER TABLE tenants ADD COLUMN policy_json TEXT NOT NULL DEFAULT '{}';
ALTER TABLE tenants ADD COLUMN deleted BIGINT;

ALTER TABLE tokens ADD COLUMN id BIGINT NOT NULL DEFAULT 0;
UPDATE tokens SET id = (SELECT COUNT(*) FROM tokens AS others WHERE others.hash <= tokens.hash);
CREATE UNIQUE INDEX tokens_by_id ON tokens (id);

CREATE TABLE join_tokens (
  hash TEXT PRIMARY KEY,
  expires BIGINT NOT NULL
);
-- A node has its credential before it first reports, and so before it has a row in nodes.
CREATE TABLE node_credentials (
  hash TEXT PRIMARY KEY,
  node_id BIGINT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  created BIGINT NOT NULL
);
CREATE TABLE settings (
  name TEXT PRIMARY KEY,
  value_json TEXT NOT NULL
);
