-- The tables and columns of a Determined master that the importer reads, and one experiment.
CREATE TABLE cluster_id (cluster_id text, cluster_heartbeat timestamp);
CREATE TABLE users (id int, username text);
CREATE TABLE workspaces (id int, name text);
CREATE TABLE projects (id int, workspace_id int);
CREATE TABLE jobs (job_id text, owner_id int);
CREATE TABLE experiments (job_id text, project_id int, config jsonb);
CREATE TABLE tasks (task_id text, task_type text, job_id text, parent_id text);
CREATE TABLE allocations (
    allocation_id text,
    state text,
    start_time timestamp,
    end_time timestamp,
    task_id text DEFAULT 'trial',
    resource_pool text DEFAULT 'gpu',
    slots smallint DEFAULT 8
);
CREATE TABLE task_stats (
    allocation_id text, event_type text, start_time timestamptz, end_time timestamptz
);
CREATE TABLE agent_stats (
    resource_pool text, slots smallint, start_time timestamptz, end_time timestamptz
);

INSERT INTO cluster_id VALUES ('lab', '2024-03-01 12:00');
INSERT INTO users VALUES (5, 'åsa');
INSERT INTO workspaces VALUES (3, 'vision');
INSERT INTO projects VALUES (4, 3);
INSERT INTO jobs VALUES ('search', 5);
INSERT INTO experiments VALUES ('search', 4, '{"labels": ["paper"]}');
INSERT INTO tasks VALUES ('trial', 'TRIAL', 'search', NULL), ('orphan', 'SHELL', NULL, 'trial');
INSERT INTO agent_stats VALUES ('gpu', 16, '2024-03-01 00:00Z', 'infinity');
