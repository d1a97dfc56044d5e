//! A small HTTP server on loopback around one synchronous handler.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, Uri};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub raw_query: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    pub json: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Whether it has this method, and a path that ends so.
    pub fn is(&self, method: &str, ending: &str) -> bool {
        self.method == method && self.path.ends_with(ending)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, &body.to_string()).with("content-type", "application/json")
    }

    pub fn message(status: u16, message: &str) -> Self {
        Self::json(status, serde_json::json!({"message": message, "documentation_url": "http://127.0.0.1/docs"}))
    }

    pub fn text(status: u16, body: &str) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// The connection breaks before the reply is whole.
    pub fn lost() -> Self {
        Self::text(200, "").with("x-lost", "yes")
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

/// Serves until the test process ends.
pub fn serve(listener: std::net::TcpListener, handler: impl Fn(Request) -> Response + Send + Sync + 'static) {
    let handler = Arc::new(handler);
    let respond = move |method: Method, uri: Uri, headers: HeaderMap, bytes: Bytes| async move {
        let raw_query = uri.query().unwrap_or_default().to_owned();
        let query = url::form_urlencoded::parse(raw_query.as_bytes()).into_owned().collect();
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        let request = Request {
            method: method.to_string(),
            path: uri.path().into(),
            raw_query,
            query,
            headers,
            bytes: bytes.into(),
            json,
        };
        let response = tokio::task::spawn_blocking(move || handler(request)).await.unwrap();
        // A panic in the connection's task drops the socket.
        if response.headers.iter().any(|(name, _)| name == "x-lost") {
            std::panic::resume_unwind(Box::new("lost on purpose"));
        }
        let builder = response
            .headers
            .iter()
            .fold(axum::response::Response::builder(), |builder, (name, value)| builder.header(name, value));
        builder.status(response.status).body(Body::from(response.body)).unwrap()
    };
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let router = axum::Router::new().fallback(respond).layer(axum::extract::DefaultBodyLimit::disable());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime
            .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await })
            .unwrap();
    });
}
