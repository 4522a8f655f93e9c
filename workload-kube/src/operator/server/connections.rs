//! Bounds on how many connections a listener holds, and on how long each may keep it waiting.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum_server::accept::Accept;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::lock::lock;

/// For the TLS handshake, if it is due, and the headers of a request.
const HEADER_TIME: Duration = Duration::from_secs(10);
/// Longer than any handler's own limit.
const ANSWER_TIME: Duration = Duration::from_mins(1);
/// An API server drops an idle connection after 90 seconds. If this side were the first, a request
/// could cross with the closing, and fail.
const IDLE_TIME: Duration = Duration::from_mins(2);

/// Accepts every connection, and past its limit closes the one that is least likely to be in use.
#[derive(Clone)]
pub(super) struct Connections {
    limit: usize,
    open: Arc<Mutex<Vec<Weak<Connection>>>>,
}

struct Connection(watch::Sender<(Activity, Instant)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    ReadingHeaders,
    Answering,
    Idle,
    Evicted,
}

/// A stream that fails once its connection is out of time, or evicted.
pub(super) struct Guarded<S> {
    stream: S,
    connection: Arc<Connection>,
    ended: Fuse<BoxFuture<'static, ()>>,
}

impl Connections {
    pub(super) fn new(limit: usize) -> Self {
        let open = Arc::default();
        Self { limit, open }
    }

    fn guard<S>(&self, stream: S) -> Guarded<S> {
        let mut open = lock(&self.open);
        open.retain(|connection| connection.strong_count() > 0);
        if open.len() >= self.limit {
            let claims = open.iter().enumerate();
            let claims =
                claims.filter_map(|(position, it)| Some((it.upgrade()?.claim(), position)));
            if let Some((_, position)) = claims.min()
                && let Some(weakest) = open.swap_remove(position).upgrade()
            {
                weakest.begin(Activity::Evicted);
            }
        }
        let state = watch::Sender::new((Activity::ReadingHeaders, Instant::now()));
        let connection = Arc::new(Connection(state));
        open.push(Arc::downgrade(&connection));
        Guarded {
            stream,
            ended: connection.ended().boxed().fuse(),
            connection,
        }
    }
}

impl Accept<TcpStream, Router> for Connections {
    type Stream = Guarded<TcpStream>;
    type Service = Router;
    type Future = Ready<io::Result<(Self::Stream, Router)>>;

    fn accept(&self, stream: TcpStream, routes: Router) -> Self::Future {
        ready(stream.set_nodelay(true).map(|()| {
            let stream = self.guard(stream);
            let connection = stream.connection.clone();
            let answer =
                move |request: Request, next: Next| connection.clone().answer(next.run(request));
            (stream, routes.layer(from_fn(answer)))
        }))
    }
}

impl Connection {
    fn begin(&self, activity: Activity) {
        self.0.send_if_modified(|state| {
            let is_open = state.0 != Activity::Evicted;
            if is_open {
                *state = (activity, Instant::now());
            }
            is_open
        });
    }

    /// The earliest is evicted first. A request is safe for as long as a sound one can take.
    fn claim(&self) -> Instant {
        match *self.0.borrow() {
            (Activity::Answering, since) => since + HEADER_TIME,
            (_, since) => since,
        }
    }

    fn ended(&self) -> impl Future<Output = ()> + use<> {
        let mut state = self.0.subscribe();
        async move {
            loop {
                let deadline = match *state.borrow_and_update() {
                    (Activity::ReadingHeaders, since) => since + HEADER_TIME,
                    (Activity::Answering, since) => since + ANSWER_TIME,
                    (Activity::Idle, since) => since + IDLE_TIME,
                    (Activity::Evicted, _) => return,
                };
                tokio::select! {
                    biased;
                    Ok(()) = state.changed() => {}
                    () = sleep_until(deadline) => return,
                }
            }
        }
    }

    async fn answer(self: Arc<Self>, response: impl Future<Output = Response>) -> Response {
        self.begin(Activity::Answering);
        // A handler that waits for its turn does not touch the stream, and would keep it open.
        let response = tokio::select! {
            biased;
            response = response => response,
            () = self.ended() => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        };
        self.begin(Activity::Idle);
        response
    }
}

impl<S: Unpin> Guarded<S> {
    /// Also arranges for the task to be woken when the connection ends.
    fn if_open(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut S>> {
        if self.ended.is_terminated() || self.ended.poll_unpin(cx).is_ready() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Guarded<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.if_open(cx)?.poll_read(cx, buffer);
        if read.is_ready() && self.connection.0.borrow().0 == Activity::Idle {
            self.connection.begin(Activity::ReadingHeaders);
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Guarded<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.if_open(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.if_open(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.if_open(cx)?.poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
    use tokio::time::sleep;

    use super::*;

    fn connect(connections: &Connections) -> (DuplexStream, Guarded<DuplexStream>) {
        let (client, server) = duplex(64);
        (client, connections.guard(server))
    }

    async fn seconds_until_closed(mut server: Guarded<DuplexStream>) -> u64 {
        let started = Instant::now();
        server.read_to_end(&mut Vec::new()).await.unwrap_err();
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn headers_that_trickle_in_get_ten_seconds_and_an_idle_connection_two_minutes() {
        let connections = Connections::new(8);
        for (has_answered, trickles, seconds) in [
            (false, false, 10),
            (false, true, 10),
            (true, false, 120),
            (true, true, 10),
        ] {
            let (mut client, server) = connect(&connections);
            if has_answered {
                let answer = ready(().into_response());
                server.connection.clone().answer(answer).await;
            }
            tokio::spawn(async move {
                while !trickles || client.write_all(b"x").await.is_ok() {
                    sleep(Duration::from_secs(3)).await;
                }
            });
            assert_eq!(seconds_until_closed(server).await, seconds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn past_the_limit_the_longest_idle_goes_before_a_request_in_progress() {
        let connections = Connections::new(3);
        let (_first, busy) = connect(&connections);
        busy.connection.begin(Activity::Answering);
        sleep(Duration::from_secs(1)).await;
        let (_second, older) = connect(&connections);
        sleep(Duration::from_secs(1)).await;
        let (_third, newer) = connect(&connections);
        let _fourth = connect(&connections);

        assert_eq!(seconds_until_closed(older).await, 0);
        assert_eq!(seconds_until_closed(newer).await, 10);
        assert_eq!(seconds_until_closed(busy).await, 48);
    }
}
