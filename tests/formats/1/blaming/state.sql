PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO queue VALUES(1,7,'{"machine":"8c1eb9e3","serial":2,"halt":null,"pause":null,"agent_pause":null,"stop":null,"holds_in_a_row":0,"lane":null,"release_wanted":false,"checks_seen":[],"passes":[],"notices":{},"chores":[{"job":"items/1/1-75a9e3-1/candidate-2/checks"}]}');
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO flights VALUES('1-75a9e3','1',0,'{"item":"1","is_over":false,"is_given_up":false,"attempts":1,"cost":{"usd":0.5,"basis":"reported"},"pr":null,"version":null}','{"id":"1-75a9e3","claim":{"slot":1,"epoch":1,"at":"2027-01-07T09:50:44.08208185Z","earlier_attempts":0,"submitter":null,"lost":false},"packet":{"version":1,"item":"1","origin":{"file":"backlog/1.md"},"digest":"4d6ad453ab32a737cbd16a346db0d255","title":"Item 1","type":"chore","objective":"Do it.\n\n## Acceptance criteria\n- [ ] It is done","comments":[],"criteria":[{"n":1,"text":"It is done"}],"parent":null,"role":"worker","agent":null,"allowed_paths":[],"forbidden_paths":[".github/workflows/**",".github/actions/**",".gitea/workflows/**",".forgejo/workflows/**",".gitlab-ci.yml",".circleci/**",".buildkite/**",".woodpecker/**",".woodpecker.yml",".drone.yml",".travis.yml",".ci/**","azure-pipelines.yml","Jenkinsfile",".gitmodules",".lfsconfig",".aidlc/**",".aidlc-work/**","STOP","backlog/**"],"checks":[{"name":"test","command":"sh @ROOT@/checks.test.sh"}],"docs":[],"outputs":[],"stop_if":[],"escalate_if":[],"next":null,"risk":"low","data_class":null,"human_review":false,"budget_usd":10.0,"slots":1,"release":true,"inherited":{"status":"","forbidden_paths":[],"budget_usd":null},"follow_up":null},"phase":{"landing":1},"errand":null,"attempts":[{"id":"1-75a9e3-1","role":"worker","started":"2027-01-07T09:50:44.207613398Z","start":{"base":"26d3bcfc31e918906e9d7c76a4c9c3abacdd4ecc","commit":"26d3bcfc31e918906e9d7c76a4c9c3abacdd4ecc"},"follow_up":null,"allowance":10.0,"ended":{"at":"2027-01-07T09:50:44.296461901Z","how":"finished","cost":{"usd":0.5,"basis":"reported"},"evidence":{"Ok":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null}},"saved":true}}],"used":{"usd":0.5,"attempts":1,"check_failures":0,"conflicts":0,"reviews":0,"rebuilds":0,"refusals":0,"lost_jobs":0},"work":{"base":"26d3bcfc31e918906e9d7c76a4c9c3abacdd4ecc","commit":"abfb240aa4000548458489b95c43d53adfda80f7"},"accepted":{"evidence":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null},"files":[{"path":"RED","kind":"added"},{"path":"item-1.txt","kind":"added"}],"checked":false,"reviewed":false,"needs_person":null,"needs_forge_review":false,"approved_by":null},"doubt":null,"candidate":{"work":"abfb240aa4000548458489b95c43d53adfda80f7","parent":"26d3bcfc31e918906e9d7c76a4c9c3abacdd4ecc","commit":"e894f0ded2f4937dfd3f551c3c8e1720136abb25","stamp":{"version":"0.1.0","tag":"v0.1.0","follows":null,"previous_tag":null,"date":"2027-01-07","changes":[{"kind":"chore","text":"Item 1","item":"1"}]},"stage":{"blaming":{"check":"test","excerpt":"error: the tree is red\n[test exited with status 1]"}},"jobs":"items/1/1-75a9e3-1/candidate-2"},"built":["e894f0ded2f4937dfd3f551c3c8e1720136abb25"],"proposal":{"branch":"aidlc/1-75a9e3","pr":null,"url":null,"draft":false,"last_review":0,"seen_at_base":null}}');
CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
INSERT INTO spend VALUES('1-75a9e3-1',1799315444296,0.5,1);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO events VALUES(1,'1','claimed','{"at":"2027-01-07T09:50:44.08208185Z","event":"claimed","item":"1","text":"Item 1"}');
INSERT INTO events VALUES(2,'1','attempt','{"at":"2027-01-07T09:50:44.207613398Z","event":"attempt","item":"1","text":"attempt 1 started, with $10.00 to spend"}');
INSERT INTO events VALUES(3,'1','worked','{"at":"2027-01-07T09:50:44.296461901Z","event":"worked","item":"1","text":"the agent finished; cost $0.50"}');
INSERT INTO events VALUES(4,'1','gate','{"at":"2027-01-07T09:50:44.342718889Z","event":"gate","item":"1","text":"passed the gate with 2 files changed"}');
INSERT INTO events VALUES(5,'1','candidate','{"at":"2027-01-07T09:50:44.374704877Z","event":"candidate","item":"1","text":"built e894f0ded2 as v0.1.0"}');
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);
CREATE INDEX spend_by_time ON spend (settled, at);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
PRAGMA user_version = 1;
