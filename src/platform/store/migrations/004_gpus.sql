ALTER TABLE replicas ADD COLUMN parking_json TEXT;
CREATE TABLE quarantines (
  gpu TEXT PRIMARY KEY,
  node_id BIGINT NOT NULL REFERENCES nodes (id),
  reason TEXT NOT NULL,
  since BIGINT NOT NULL
);
