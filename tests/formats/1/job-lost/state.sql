PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO queue VALUES(1,2,'{"machine":"17bce0b0","serial":0,"halt":null,"pause":null,"agent_pause":null,"stop":null,"holds_in_a_row":0,"lane":null,"release_wanted":false,"checks_seen":[],"passes":[],"notices":{},"chores":[]}');
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO flights VALUES('1-197829','1',0,'{"item":"1","is_over":false,"is_given_up":false,"attempts":1,"cost":{"usd":0.0,"basis":"reported"},"pr":null,"version":null}','{"id":"1-197829","claim":{"slot":1,"epoch":1,"at":"2027-01-07T09:50:46.262753437Z","earlier_attempts":0,"submitter":null,"lost":false},"packet":{"version":1,"item":"1","origin":{"file":"backlog/1.md"},"digest":"4d6ad453ab32a737cbd16a346db0d255","title":"Item 1","type":"chore","objective":"Do it.\n\n## Acceptance criteria\n- [ ] It is done","comments":[],"criteria":[{"n":1,"text":"It is done"}],"parent":null,"role":"worker","agent":null,"allowed_paths":[],"forbidden_paths":[".github/workflows/**",".github/actions/**",".gitea/workflows/**",".forgejo/workflows/**",".gitlab-ci.yml",".circleci/**",".buildkite/**",".woodpecker/**",".woodpecker.yml",".drone.yml",".travis.yml",".ci/**","azure-pipelines.yml","Jenkinsfile",".gitmodules",".lfsconfig",".aidlc/**",".aidlc-work/**","STOP","backlog/**"],"checks":[{"name":"test","command":"sh @ROOT@/checks.test.sh"}],"docs":[],"outputs":[],"stop_if":[],"escalate_if":[],"next":null,"risk":"low","data_class":null,"human_review":false,"budget_usd":10.0,"slots":1,"release":true,"inherited":{"status":"","forbidden_paths":[],"budget_usd":null},"follow_up":null},"phase":"working","errand":null,"attempts":[{"id":"1-197829-1","role":"worker","started":"2027-01-07T09:50:46.402621779Z","start":{"base":"abc8fdd8f85de38407d45677dfd38fd72eb153df","commit":"abc8fdd8f85de38407d45677dfd38fd72eb153df"},"follow_up":null,"allowance":10.0,"ended":null}],"used":{"usd":0.0,"attempts":0,"check_failures":0,"conflicts":0,"reviews":0,"rebuilds":0,"refusals":0,"lost_jobs":0},"work":null,"accepted":null,"doubt":null,"candidate":null,"built":[],"proposal":{"branch":"aidlc/1-197829","pr":null,"url":null,"draft":false,"last_review":0,"seen_at_base":null}}');
CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
INSERT INTO spend VALUES('1-197829-1',1799315446402,10.0,0);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO events VALUES(1,'1','claimed','{"at":"2027-01-07T09:50:46.262753437Z","event":"claimed","item":"1","text":"Item 1"}');
INSERT INTO events VALUES(2,'1','attempt','{"at":"2027-01-07T09:50:46.402621779Z","event":"attempt","item":"1","text":"attempt 1 started, with $10.00 to spend"}');
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);
CREATE INDEX spend_by_time ON spend (settled, at);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
PRAGMA user_version = 1;
