PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO queue VALUES(1,10,'{"machine":"2e513c61","serial":2,"halt":null,"pause":null,"agent_pause":null,"stop":null,"holds_in_a_row":0,"lane":null,"release_wanted":false,"checks_seen":[],"passes":[],"notices":{},"chores":[]}');
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO flights VALUES('1-8ee9a7','1',0,'{"item":"1","is_over":false,"is_given_up":false,"attempts":1,"cost":{"usd":0.5,"basis":"reported"},"pr":null,"version":null}','{"id":"1-8ee9a7","claim":{"slot":1,"epoch":1,"at":"2027-01-07T09:50:51.717346851Z","earlier_attempts":0,"submitter":null,"lost":false},"packet":{"version":1,"item":"1","origin":{"file":"backlog/1.md"},"digest":"4d6ad453ab32a737cbd16a346db0d255","title":"Item 1","type":"chore","objective":"Do it.\n\n## Acceptance criteria\n- [ ] It is done","comments":[],"criteria":[{"n":1,"text":"It is done"}],"parent":null,"role":"worker","agent":null,"allowed_paths":[],"forbidden_paths":[".github/workflows/**",".github/actions/**",".gitea/workflows/**",".forgejo/workflows/**",".gitlab-ci.yml",".circleci/**",".buildkite/**",".woodpecker/**",".woodpecker.yml",".drone.yml",".travis.yml",".ci/**","azure-pipelines.yml","Jenkinsfile",".gitmodules",".lfsconfig",".aidlc/**",".aidlc-work/**","STOP","backlog/**"],"checks":[{"name":"test","command":"sh @ROOT@/checks.test.sh"}],"docs":[],"outputs":[],"stop_if":[],"escalate_if":[],"next":null,"risk":"low","data_class":null,"human_review":false,"budget_usd":10.0,"slots":1,"release":true,"inherited":{"status":"","forbidden_paths":[],"budget_usd":null},"follow_up":null},"phase":{"base_red":["8e657e9899da2d02baac27ebb0b792abeff152cc",{"code":"base_red","what":"the check `test` fails on the base (8e657e9899) too","excerpt":"error: the tree is red","since":"2027-01-07T09:50:52.469149691Z"}]},"errand":null,"attempts":[{"id":"1-8ee9a7-1","role":"worker","started":"2027-01-07T09:50:52.026538897Z","start":{"base":"8e657e9899da2d02baac27ebb0b792abeff152cc","commit":"8e657e9899da2d02baac27ebb0b792abeff152cc"},"follow_up":null,"allowance":10.0,"ended":{"at":"2027-01-07T09:50:52.146742575Z","how":"finished","cost":{"usd":0.5,"basis":"reported"},"evidence":{"Ok":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null}},"saved":true}}],"used":{"usd":0.5,"attempts":1,"check_failures":0,"conflicts":0,"reviews":0,"rebuilds":0,"refusals":0,"lost_jobs":0},"work":{"base":"8e657e9899da2d02baac27ebb0b792abeff152cc","commit":"e8727a5c0123d75160f4cec4da9d8f1c8b7dc862"},"accepted":{"evidence":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null},"files":[{"path":"item-1.txt","kind":"added"}],"checked":false,"reviewed":false,"needs_person":null,"needs_forge_review":false,"approved_by":null},"doubt":null,"candidate":null,"built":["632d66a723056e984bb417e3a5aa9bd65b2d54cc"],"proposal":{"branch":"aidlc/1-8ee9a7","pr":null,"url":null,"draft":false,"last_review":0,"seen_at_base":null}}');
CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
INSERT INTO spend VALUES('1-8ee9a7-1',1799315452146,0.5,1);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO events VALUES(1,'1','claimed','{"at":"2027-01-07T09:50:51.717346851Z","event":"claimed","item":"1","text":"Item 1"}');
INSERT INTO events VALUES(2,'1','attempt','{"at":"2027-01-07T09:50:52.026538897Z","event":"attempt","item":"1","text":"attempt 1 started, with $10.00 to spend"}');
INSERT INTO events VALUES(3,'1','worked','{"at":"2027-01-07T09:50:52.146742575Z","event":"worked","item":"1","text":"the agent finished; cost $0.50"}');
INSERT INTO events VALUES(4,'1','gate','{"at":"2027-01-07T09:50:52.210252675Z","event":"gate","item":"1","text":"passed the gate with 1 file changed"}');
INSERT INTO events VALUES(5,'1','candidate','{"at":"2027-01-07T09:50:52.271515701Z","event":"candidate","item":"1","text":"built 632d66a723 as v0.1.0"}');
INSERT INTO events VALUES(6,NULL,'pause','{"at":"2027-01-07T09:50:52.469149691Z","event":"pause","item":null,"text":"base_red: the check `test` fails on the base (8e657e9899) too"}');
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);
CREATE INDEX spend_by_time ON spend (settled, at);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
PRAGMA user_version = 1;
