//! The dashboard, over HTTP and in a real browser.

use crate::support::*;
use std::io::{Read, Write};

const HOSTILE: &str = "<img src=x onerror=document.title='pwned'><script>document.title='pwned'</script>";

/// Returns the server, its address and its token.
pub fn start_dashboard(world: &World) -> (Running, String, String) {
    let server = world.spawn("dashboard --port 0");
    wait_until("the address", || server.stdout().contains(" until"));
    let stdout = server.stdout();
    let url = stdout.split(' ').find_map(|word| word.strip_prefix("http://")).unwrap();
    let (address, token) = url.split_once("/?token=").unwrap();
    (server, address.into(), token.into())
}

pub fn send_request(address: &str, line: &str, headers: &str) -> String {
    let (mut socket, mut response) = (std::net::TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

fn create_world() -> World {
    let world = World::with_items(&[2]);
    world.commit(&[("backlog/1.md", &item_text(1, "").replace("Item 1", HOSTILE))]);
    world.agent("echo '<b>from the log</b>'; work; [ $AIDLC_ITEM = 1 ] && cost 11 || cost 1; finish").drain().exits(3);
    world
}

#[test]
fn every_page_but_the_metrics_needs_the_token() {
    let world = create_world();
    let (server, address, token) = start_dashboard(&world);
    let get = |path: &str, cookie: &str| {
        send_request(&address, &format!("GET {path}"), &format!("Host: localhost\r\nCookie: other=1; {cookie}"))
    };
    let truncated = format!("/overview?token={}", &token[..31]);
    for path in ["/", "/page.js", "/overview", "/item?id=1", "/items/1", "/overview?token=", &truncated] {
        assert_has(&get(path, ""), &["401 Unauthorized", "aidlc dashboard"]);
    }
    let metrics = get("/metrics", "");
    assert!(metrics.contains("200 OK") && !metrics.contains("Item 2") && !metrics.contains(&token));

    let response = get(&format!("/items/1?token={token}"), "");
    assert_has(&response, &["location: /#1\r\n", "HttpOnly"]);
    let cookie = response.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    assert_has(&get("/item?id=1", cookie), &["200 OK", "from the log"]);
    assert_has(&get("/item?id=1", &format!("{cookie}x")), &["401"]);

    server.kill();
    assert_eq!(start_dashboard(&world).2, token);
    world.write("owner/state/dashboard-token", "");
    let replacement = start_dashboard(&world).2;
    assert!(replacement.len() == 32 && replacement != token);
}

#[test]
fn it_only_reads_checks_the_host_and_serves_metrics() {
    let world = create_world();
    let (_server, address, token) = start_dashboard(&world);
    let request = |line: &str, host: &str| send_request(&address, line, &format!("Host: {host}"));
    assert_has(&request(&format!("GET /?token={token}"), &address), &["200 OK", "default-src 'self'"]);
    assert_has(&request("GET /overview", "localhost.example.invalid"), &["403"]);
    assert_has(&request("POST /overview", &address), &["405"]);
    assert_has(&request(&format!("GET /item?id=../../config&token={token}"), &address), &["404"]);
    assert_has(&request("GET /metrics", &address), &["aidlc_items{state=\"held\"} 1\n", "aidlc_day_spent_usd 12.0\n"]);
    world.aidlc("stop").exits(0);
    assert_has(&request("GET /metrics", "localhost"), &["aidlc_queue_state{state=\"stopped\"} 1\n"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_what_needs_a_person_first_and_hostile_text_as_text() {
    let world = create_world();
    let (_server, address, token) = start_dashboard(&world);
    let mut browser = world.command("chromium", "");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--virtual-time-budget=3000",
        "--dump-dom",
    ]);
    browser
        .args(nix::unistd::Uid::current().is_root().then_some("--no-sandbox"))
        .arg(format!("http://{address}/items/1?token={token}"));
    let page = Ran::of(&mut browser).exits(0).stdout;
    assert_has(
        &page,
        &["<title>(1) aidlc</title>", "&lt;img src=x", "&lt;b&gt;from the log", "Timeline", "v0.1.0", "limit $50.00"],
    );
    assert!(!page.contains("<img") && page.find("aidlc retry 1") < page.find("Done (1)"));
}
