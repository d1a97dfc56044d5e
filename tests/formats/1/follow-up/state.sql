PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO queue VALUES(1,9,'{"machine":"394bbceb","serial":2,"halt":null,"pause":null,"agent_pause":null,"stop":null,"holds_in_a_row":0,"lane":null,"release_wanted":false,"checks_seen":[],"passes":[{"tree":"233c73799c3310d53525aacf7ed059631a528700","checks":["071a0d421d0608f929925db7cbd9a55d"],"at":{"wall":"2027-01-07T09:50:49.210000024Z","awake":{"secs":4329,"nanos":630107072},"boot":236536248214169}}],"notices":{},"chores":[{"job":"items/1/1-2c4970-1/candidate-2/base-checks"}]}');
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO flights VALUES('1-2c4970','1',0,'{"item":"1","is_over":false,"is_given_up":false,"attempts":1,"cost":{"usd":0.5,"basis":"reported"},"pr":null,"version":null}','{"id":"1-2c4970","claim":{"slot":1,"epoch":1,"at":"2027-01-07T09:50:48.532457813Z","earlier_attempts":0,"submitter":null,"lost":false},"packet":{"version":1,"item":"1","origin":{"file":"backlog/1.md"},"digest":"4d6ad453ab32a737cbd16a346db0d255","title":"Item 1","type":"chore","objective":"Do it.\n\n## Acceptance criteria\n- [ ] It is done","comments":[],"criteria":[{"n":1,"text":"It is done"}],"parent":null,"role":"worker","agent":null,"allowed_paths":[],"forbidden_paths":[".github/workflows/**",".github/actions/**",".gitea/workflows/**",".forgejo/workflows/**",".gitlab-ci.yml",".circleci/**",".buildkite/**",".woodpecker/**",".woodpecker.yml",".drone.yml",".travis.yml",".ci/**","azure-pipelines.yml","Jenkinsfile",".gitmodules",".lfsconfig",".aidlc/**",".aidlc-work/**","STOP","backlog/**"],"checks":[{"name":"test","command":"sh @ROOT@/checks.test.sh"}],"docs":[],"outputs":[],"stop_if":[],"escalate_if":[],"next":null,"risk":"low","data_class":null,"human_review":false,"budget_usd":10.0,"slots":1,"release":true,"inherited":{"status":"","forbidden_paths":[],"budget_usd":null},"follow_up":null},"phase":{"queued":{"cause":"check","problem":"The check `test` failed.","excerpt":"error: the tree is red\n[test exited with status 1]","progress":null,"diagnosis":null,"note":null,"conflicts":[]}},"errand":null,"attempts":[{"id":"1-2c4970-1","role":"worker","started":"2027-01-07T09:50:48.69961249Z","start":{"base":"ad9f0c11541fa4b393ea3680cb0417bcfb6f79fc","commit":"ad9f0c11541fa4b393ea3680cb0417bcfb6f79fc"},"follow_up":null,"allowance":10.0,"ended":{"at":"2027-01-07T09:50:48.811776493Z","how":"finished","cost":{"usd":0.5,"basis":"reported"},"evidence":{"Ok":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null}},"saved":true}}],"used":{"usd":0.5,"attempts":1,"check_failures":1,"conflicts":0,"reviews":0,"rebuilds":0,"refusals":0,"lost_jobs":0},"work":{"base":"ad9f0c11541fa4b393ea3680cb0417bcfb6f79fc","commit":"80e4fb59ee4fde30d22ffe8cdfcf13a4eafe9b06"},"accepted":{"evidence":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null},"files":[{"path":"RED","kind":"added"},{"path":"item-1.txt","kind":"added"}],"checked":false,"reviewed":false,"needs_person":null,"needs_forge_review":false,"approved_by":null},"doubt":null,"candidate":null,"built":["da5bf6e4a9769c975287ce6b7372313f1ba407e5"],"proposal":{"branch":"aidlc/1-2c4970","pr":null,"url":null,"draft":false,"last_review":0,"seen_at_base":null}}');
CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
INSERT INTO spend VALUES('1-2c4970-1',1799315448811,0.5,1);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO events VALUES(1,'1','claimed','{"at":"2027-01-07T09:50:48.532457813Z","event":"claimed","item":"1","text":"Item 1"}');
INSERT INTO events VALUES(2,'1','attempt','{"at":"2027-01-07T09:50:48.69961249Z","event":"attempt","item":"1","text":"attempt 1 started, with $10.00 to spend"}');
INSERT INTO events VALUES(3,'1','worked','{"at":"2027-01-07T09:50:48.811776493Z","event":"worked","item":"1","text":"the agent finished; cost $0.50"}');
INSERT INTO events VALUES(4,'1','gate','{"at":"2027-01-07T09:50:48.875078693Z","event":"gate","item":"1","text":"passed the gate with 2 files changed"}');
INSERT INTO events VALUES(5,'1','candidate','{"at":"2027-01-07T09:50:48.92039655Z","event":"candidate","item":"1","text":"built da5bf6e4a9 as v0.1.0"}');
INSERT INTO events VALUES(6,'1','checks','{"at":"2027-01-07T09:50:49.210000024Z","event":"checks","item":"1","text":"The check `test` failed."}');
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);
CREATE INDEX spend_by_time ON spend (settled, at);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
PRAGMA user_version = 1;
