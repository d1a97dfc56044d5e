//! A seeded mutation fuzzer for the parsers. `AIDLC_FUZZ_ROUNDS` makes it run longer.

use aidlc::config::Config;
use aidlc::formats::items::{Project, mark_done, parse_file};
use aidlc::model::*;
use aidlc::util::files::Files;

const PIECES: &[&str] = &[
    "\n", "\r\n", "\r", "---", "```", "#", "## ", ": ", "[", "]", "{", "\"", "'", "*a", "&a ", "|", ">-", "- ", "é",
    "日", "\u{feff}", "\u{e001}", "\0", "\t", "1.2.3", "\\", "=", "..", "\n===\n",
];

pub fn mutants(sample: &str) -> impl Iterator<Item = String> {
    let rounds = std::env::var("AIDLC_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    (0..rounds).map(move |seed| {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), sample.to_owned());
        for _ in 0..random.usize(1..5) {
            let from = text.floor_char_boundary(random.usize(..=text.len()));
            let to = text.floor_char_boundary(from + random.usize(..8) * random.usize(..2));
            text.replace_range(from..to, if random.u8(..4) == 0 { "" } else { PIECES[random.usize(..PIECES.len())] });
        }
        text
    })
}

struct One<'a>(&'a str, &'a str);

impl Files for One<'_> {
    fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        Ok((path == self.0).then(|| self.1.into()))
    }

    fn paths(&self) -> Result<Vec<String>, String> {
        Ok(vec![self.0.into()])
    }
}

#[test]
fn any_ready_item_can_be_marked_done_and_is_otherwise_the_same() {
    let config = Config::default();
    let parse = |text: &str| parse_file("backlog/1.md", text.as_bytes(), &Project::new(&config, None), &config);
    for text in mutants(
        "---\ntitle: A: #1\nstatus: 'ready'\ndocs: [a, *.md]\n---\n# Acceptance criteria\n- [ ] One\n```aidlc\nrisk: low\n```\n",
    ) {
        let item = parse(&text);
        if item.status == Status::Ready {
            let done = parse(&mark_done(&One("backlog/1.md", &text), "backlog/1.md", &config).unwrap().1);
            assert_eq!(done, Item { status: Status::Done, ..item }, "{text:?}");
        }
    }
}

#[test]
fn any_config_or_evidence_is_read_or_refused_with_a_reason() {
    for text in mutants(
        "[repo]\nurl = 'a:b/c'\nforge = 'gitea'\n[agent]\ncommand = ['a']\n[deadlines]\nhard = '1h'\n[schedule]\ncron_utc = '*/5 1-3 * * *'\n",
    ) {
        assert!(
            aidlc::config::parse(&text, "c".as_ref()).map_or_else(|error| error.cause.starts_with("c:"), |_| true),
            "{text:?}"
        );
    }
    for text in
        mutants(r#"{"status": "done", "item": 1, "summary": "x", "criteria": [{"n": 1, "met": true}], "gaps": "none"}"#)
    {
        assert!(!Evidence::parse(&text).map_or_else(|why| why, |evidence| evidence.summary).is_empty());
    }
}
