PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE queue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    revision INTEGER NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO queue VALUES(1,15,'{"machine":"5674c199","serial":2,"halt":null,"pause":null,"agent_pause":null,"stop":null,"holds_in_a_row":0,"lane":{"flight":"1-378cb1","item":"1","candidate":"c25dbcbdeb7179d0d8afe09ae9857483d432fdd1","pr":null,"stamp":{"version":"0.1.0","tag":"v0.1.0","follows":null,"previous_tag":null,"date":"2027-01-07","changes":[{"kind":"chore","text":"Item 1","item":"1"}]},"release":{"stamp":{"version":"0.1.0","tag":"v0.1.0","follows":null,"previous_tag":null,"date":"2027-01-07","changes":[{"kind":"chore","text":"Item 1","item":"1"}]},"commit":"c25dbcbdeb7179d0d8afe09ae9857483d432fdd1","steps":[["push the tag","done"],["run release.publish","failed"]],"round":1,"halt":{"code":"release_failed","what":"v0.1.0 stopped at \"run release.publish\": publish exited with status 1","excerpt":"","since":"2027-01-07T09:50:44.950480352Z"}}},"release_wanted":false,"checks_seen":[],"passes":[{"tree":"7c189870f48c98615bc87eb016e9f1458a5e1c28","checks":["c1dfc39187a73fe76c7e8282f104069f"],"at":{"wall":"2027-01-07T09:50:44.60257326Z","awake":{"secs":4325,"nanos":22690406},"boot":236536248214169}}],"notices":{},"chores":[]}');
CREATE TABLE flights (
    id TEXT NOT NULL UNIQUE,
    item TEXT NOT NULL,
    over INTEGER NOT NULL,
    summary TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO flights VALUES('1-378cb1','1',0,'{"item":"1","is_over":false,"is_given_up":false,"attempts":1,"cost":{"usd":0.5,"basis":"reported"},"pr":null,"version":null}','{"id":"1-378cb1","claim":{"slot":1,"epoch":1,"at":"2027-01-07T09:50:44.177878742Z","earlier_attempts":0,"submitter":null,"lost":false},"packet":{"version":1,"item":"1","origin":{"file":"backlog/1.md"},"digest":"4d6ad453ab32a737cbd16a346db0d255","title":"Item 1","type":"chore","objective":"Do it.\n\n## Acceptance criteria\n- [ ] It is done","comments":[],"criteria":[{"n":1,"text":"It is done"}],"parent":null,"role":"worker","agent":null,"allowed_paths":[],"forbidden_paths":[".github/workflows/**",".github/actions/**",".gitea/workflows/**",".forgejo/workflows/**",".gitlab-ci.yml",".circleci/**",".buildkite/**",".woodpecker/**",".woodpecker.yml",".drone.yml",".travis.yml",".ci/**","azure-pipelines.yml","Jenkinsfile",".gitmodules",".lfsconfig",".aidlc/**",".aidlc-work/**","STOP","backlog/**"],"checks":[{"name":"test","command":"sh @ROOT@/checks.test.sh"}],"docs":[],"outputs":[],"stop_if":[],"escalate_if":[],"next":null,"risk":"low","data_class":null,"human_review":false,"budget_usd":10.0,"slots":1,"release":true,"inherited":{"status":"","forbidden_paths":[],"budget_usd":null},"follow_up":null},"phase":{"merged":"c25dbcbdeb7179d0d8afe09ae9857483d432fdd1"},"errand":null,"attempts":[{"id":"1-378cb1-1","role":"worker","started":"2027-01-07T09:50:44.329029559Z","start":{"base":"7430e2ba703a45b4b7335c8d28157d0f3583f145","commit":"7430e2ba703a45b4b7335c8d28157d0f3583f145"},"follow_up":null,"allowance":10.0,"ended":{"at":"2027-01-07T09:50:44.411214647Z","how":"finished","cost":{"usd":0.5,"basis":"reported"},"evidence":{"Ok":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null}},"saved":true}}],"used":{"usd":0.5,"attempts":1,"check_failures":0,"conflicts":0,"reviews":0,"rebuilds":0,"refusals":0,"lost_jobs":0},"work":{"base":"7430e2ba703a45b4b7335c8d28157d0f3583f145","commit":"29aade4063e13b5707c3787390edac336b3f266c"},"accepted":{"evidence":{"version":null,"item":null,"status":"done","summary":"Did it.","criteria":[{"n":1,"met":true}],"docs":[],"gaps":[],"changed_files":[],"checks_run":[],"confidence":null,"next":null,"human_review":null},"files":[{"path":"item-1.txt","kind":"added"}],"checked":true,"reviewed":false,"needs_person":null,"needs_forge_review":false,"approved_by":null},"doubt":null,"candidate":{"work":"29aade4063e13b5707c3787390edac336b3f266c","parent":"7430e2ba703a45b4b7335c8d28157d0f3583f145","commit":"c25dbcbdeb7179d0d8afe09ae9857483d432fdd1","stamp":{"version":"0.1.0","tag":"v0.1.0","follows":null,"previous_tag":null,"date":"2027-01-07","changes":[{"kind":"chore","text":"Item 1","item":"1"}]},"stage":"green","jobs":"items/1/1-378cb1-1/candidate-2"},"built":["c25dbcbdeb7179d0d8afe09ae9857483d432fdd1"],"proposal":{"branch":"aidlc/1-378cb1","pr":null,"url":null,"draft":false,"last_review":0,"seen_at_base":null}}');
CREATE TABLE spend (
    attempt TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    usd REAL NOT NULL,
    settled INTEGER NOT NULL
);
INSERT INTO spend VALUES('1-378cb1-1',1799315444411,0.5,1);
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    item TEXT,
    kind TEXT NOT NULL,
    doc TEXT NOT NULL
);
INSERT INTO events VALUES(1,'1','claimed','{"at":"2027-01-07T09:50:44.177878742Z","event":"claimed","item":"1","text":"Item 1"}');
INSERT INTO events VALUES(2,'1','attempt','{"at":"2027-01-07T09:50:44.329029559Z","event":"attempt","item":"1","text":"attempt 1 started, with $10.00 to spend"}');
INSERT INTO events VALUES(3,'1','worked','{"at":"2027-01-07T09:50:44.411214647Z","event":"worked","item":"1","text":"the agent finished; cost $0.50"}');
INSERT INTO events VALUES(4,'1','gate','{"at":"2027-01-07T09:50:44.453273143Z","event":"gate","item":"1","text":"passed the gate with 1 file changed"}');
INSERT INTO events VALUES(5,'1','candidate','{"at":"2027-01-07T09:50:44.511881942Z","event":"candidate","item":"1","text":"built c25dbcbdeb as v0.1.0"}');
INSERT INTO events VALUES(6,'1','checks','{"at":"2027-01-07T09:50:44.60257326Z","event":"checks","item":"1","text":"passed test"}');
INSERT INTO events VALUES(7,'1','merged','{"at":"2027-01-07T09:50:44.672468523Z","event":"merged","item":"1","text":"merged as c25dbcbdeb"}');
INSERT INTO events VALUES(8,'1','halt','{"at":"2027-01-07T09:50:44.950480352Z","event":"halt","item":"1","text":"release_failed: v0.1.0 stopped at \"run release.publish\": publish exited with status 1"}');
CREATE INDEX flights_live ON flights (over) WHERE NOT over;
CREATE INDEX flights_by_item ON flights (item);
CREATE INDEX spend_by_time ON spend (settled, at);
CREATE INDEX events_by_item ON events (item);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
PRAGMA user_version = 1;
