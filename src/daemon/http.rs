//! A server for a few read-only routes, which no client can tie up.

use std::{collections::VecDeque, convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode, body::Bytes, header, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};

const HEADER_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: usize = 16 * 1024;
/// Past this the oldest connection is dropped, so a probe always gets in.
const MAX_CONNECTIONS: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Reply {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl Reply {
    /// 200 or 503.
    pub fn probe(passes: bool, words: impl Into<String>) -> Self {
        Self::text(if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, words)
    }

    pub fn metrics(page: prometheus::Result<String>) -> Self {
        Self::rendered("text/plain; version=0.0.4; charset=utf-8", page)
    }

    pub fn json(value: &impl serde::Serialize) -> Self {
        Self::rendered("application/json", serde_json::to_string(value).map(crate::words::printable_json))
    }

    fn rendered(content_type: &'static str, body: Result<String, impl ToString>) -> Self {
        match body {
            Ok(body) => Self { status: StatusCode::OK, content_type, body },
            Err(error) => Self::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }

    fn text(status: StatusCode, body: impl Into<String>) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: body.into() }
    }
}

/// Listens on the first of `addresses` that works.
pub async fn listen(addresses: &[SocketAddr]) -> anyhow::Result<TcpListener> {
    let listener = (TcpListener::bind(addresses).await)
        .with_context(|| format!("cannot listen on {addresses:?}; choose another --internal-addr"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}

/// `route` answers a path, or returns `None` for one that it does not know.
pub async fn serve(
    listener: TcpListener,
    route: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static,
) -> Infallible {
    let route = Arc::new(route);
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, which passes as connections time out.
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let route = route.clone();
        let service = service_fn(move |request| std::future::ready(respond(&request, &*route)));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_DEADLINE)
            .max_buf_size(MAX_HEADER_BYTES)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        connections.push_back(tokio::spawn(timeout(CONNECTION_DEADLINE, connection)));
    }
}

fn respond<B>(
    request: &Request<B>,
    route: impl Fn(&str) -> Option<Reply>,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let reply = match *request.method() {
        Method::GET | Method::HEAD => route(request.uri().path())
            .unwrap_or_else(|| Reply::text(StatusCode::NOT_FOUND, "no such route\n")),
        _ => Reply::text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n"),
    };
    Response::builder()
        .status(reply.status)
        .header(header::CONTENT_TYPE, reply.content_type)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .body(reply.body.into())
}
