//! A read-only page on loopback, and its Prometheus metrics.

mod metrics;
mod token;

pub use metrics::format_metrics;
pub use token::Token;

use crate::model::{ErrorContext, ItemId, PortResult};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use std::sync::mpsc;
use tokio::sync::oneshot;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page.css", "text/css", include_str!("page.css")),
    ("/page.js", "text/javascript", include_str!("page.js")),
];
const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

pub enum Ask {
    Overview,
    Item(ItemId),
    Metrics,
}

type Question = (Ask, oneshot::Sender<Result<String, String>>);

/// Serves in the background, and gives the questions that only the caller can answer.
pub fn serve(listener: std::net::TcpListener, token: Token) -> PortResult<mpsc::Receiver<Question>> {
    let (asker, questions) = mpsc::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("start the server")?;
    listener.set_nonblocking(true).context("start the server")?;
    // Browsers share cookies between the ports of a host, so each dashboard has its own cookie name.
    let cookie_name = format!("aidlc-{}", listener.local_addr().context("start the server")?.port());
    let server = Server { asker, token, cookie_name };
    let router = axum::Router::new().fallback(move |method, uri, headers| server.clone().respond(method, uri, headers));
    std::thread::spawn(move || {
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await })
    });
    Ok(questions)
}

#[derive(Clone)]
struct Server {
    asker: mpsc::Sender<Question>,
    token: Token,
    cookie_name: String,
}

impl Server {
    async fn respond(self, method: Method, uri: Uri, headers: HeaderMap) -> Response {
        // Another site could point a name of its own at 127.0.0.1, but it can't forge the Host header.
        let host = headers.get("host").and_then(|host| host.to_str().ok()?.parse::<axum::http::uri::Authority>().ok());
        if !host.is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())) {
            return create_error(StatusCode::FORBIDDEN, "open this page as 127.0.0.1 or localhost");
        }
        if method != Method::GET && method != Method::HEAD {
            return create_error(StatusCode::METHOD_NOT_ALLOWED, "this page only reads");
        }
        if uri.path() == "/metrics" {
            // An error message could quote an item, and this path needs no token.
            let response = self.query(Ask::Metrics, metrics::CONTENT_TYPE).await;
            return response.unwrap_or_else(|_| {
                create_error(StatusCode::INTERNAL_SERVER_ERROR, "the state can't be read: `aidlc list` shows the cause")
            });
        }
        let has_token = get_parameter(&uri, "token").is_some_and(|token| self.token.matches(&token));
        if !has_token && !self.has_cookie(&headers) {
            return create_error(
                StatusCode::UNAUTHORIZED,
                "open the URL that `aidlc dashboard` prints, with its token",
            );
        }
        let mut response = self.route(&uri).await;
        let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax", self.cookie_name, self.token.expose());
        if has_token && let Ok(cookie) = HeaderValue::try_from(cookie) {
            response.headers_mut().insert("set-cookie", cookie);
        }
        response
    }

    fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let mut lines = headers.get_all("cookie").into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let is_valid = |cookie: &str| {
            cookie
                .trim()
                .split_once('=')
                .is_some_and(|(name, value)| name == self.cookie_name && self.token.matches(value))
        };
        lines.any(|line| line.split(';').any(is_valid))
    }

    async fn route(&self, uri: &Uri) -> Response {
        if let Some((_, content_type, body)) = FILES.iter().find(|(path, ..)| *path == uri.path()) {
            return create_response(StatusCode::OK, content_type, body.to_string());
        }
        if let Some(id) = uri.path().strip_prefix("/items/") {
            return Redirect::to(&format!("/#{id}")).into_response();
        }
        let ask = match (uri.path(), get_parameter(uri, "id").and_then(|id| id.parse().ok())) {
            ("/overview", _) => Ask::Overview,
            ("/item", Some(id)) => Ask::Item(id),
            _ => return create_error(StatusCode::NOT_FOUND, "there is no such page"),
        };
        let response = self.query(ask, "application/json").await;
        response.unwrap_or_else(|message| create_error(StatusCode::INTERNAL_SERVER_ERROR, &message))
    }

    async fn query(&self, ask: Ask, content_type: &'static str) -> Result<Response, String> {
        let (sender, receiver) = oneshot::channel();
        let _ = self.asker.send((ask, sender));
        let body = receiver.await.unwrap_or(Err("the dashboard is closing".into()))?;
        Ok(create_response(StatusCode::OK, content_type, body))
    }
}

fn get_parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut parameters = url::form_urlencoded::parse(uri.query()?.as_bytes());
    parameters.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn create_response(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let headers = [
        ("content-type", content_type),
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    (status, headers, body).into_response()
}

fn create_error(status: StatusCode, message: &str) -> Response {
    create_response(status, "text/plain; charset=utf-8", message.into())
}
