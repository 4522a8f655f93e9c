//! Follows all the jobs of a submission at once.

use std::sync::Arc;

use futures_util::stream::{BoxStream, select_all};
use futures_util::{StreamExt, TryStreamExt};

use super::report::Submitted;
use crate::object::ObjectRef;
use crate::session::{Error, RunClient, RunEvent};

impl Submitted {
    /// The events of all its [`jobs`](Self::jobs), as by [`RunClient::follow`], each with its job.
    pub fn follow<'a>(
        &'a self,
        client: &dyn RunClient,
    ) -> BoxStream<'a, Result<(&'a ObjectRef, RunEvent), Error>> {
        let are_several = self.jobs.len() > 1;
        let of_job = |job| {
            client.follow(job).map_ok(move |mut event| {
                if are_several
                    && let RunEvent::Log(line) = &mut event
                    && ["", &line.source.container].contains(&line.source.prefix.as_str())
                {
                    let source = Arc::make_mut(&mut line.source);
                    source.prefix = match source.prefix.as_str() {
                        "" => source.pod.clone(),
                        container => format!("{}/{container}", source.pod),
                    };
                }
                (job, event)
            })
        };
        select_all(self.jobs.iter().map(of_job)).boxed()
    }
}
