//! A client that works for one run of a task. Cancelling that is not enough: it may have spawned
//! others, and in a process that was paused it may resume before the election does.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use kube::client::Body;
use tower::{BoxError, service_fn};

use crate::operator::cluster::{ApiServer, Term};

/// Dropping it ends the client that came with it.
pub(super) struct Fence {
    _open: Arc<()>,
}

pub(super) fn fenced(cluster: &ApiServer) -> (kube::Client, Fence) {
    let (client, term, open) = (cluster.client.clone(), cluster.term.clone(), Arc::new(()));
    let gate = Arc::downgrade(&open);
    let service = service_fn(move |request: http::Request<Body>| {
        let (client, term, gate) = (client.clone(), term.clone(), gate.clone());
        async move {
            // Checked at every step, since kube's client sends a request again after a 429 or a 503.
            let mut answer = pin!(client.send(request));
            poll_fn(|context| {
                if gate.strong_count() == 0 || term.as_ref().is_some_and(Term::has_ended) {
                    return Poll::Ready(Err("the task of this client has been cancelled".into()));
                }
                answer.as_mut().poll(context).map_err(BoxError::from)
            })
            .await
        }
    });
    let client = kube::Client::new(service, cluster.client.default_namespace());
    (client, Fence { _open: open })
}
