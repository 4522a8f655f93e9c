use std::time::Duration;

use async_trait::async_trait;

use super::{Runtime, TargetRef, WorkloadType};
use crate::session::{
    Applied, ApplyClient, DeleteClient, Error, IfMissing, OnProgress, TargetClient, WaitClient,
};

// mockall adds a lifetime to each `&dyn` that it sees, after which an async method no longer
// matches its trait. It does not look behind aliases. Lifetimes are named in the trait's order.
type Applier<'a> = &'a dyn ApplyClient;
type Deleter<'a> = &'a dyn DeleteClient;
type Waiter<'a> = &'a dyn WaitClient;
type Reader<'a> = &'a dyn TargetClient;

mockall::mock! {
    /// A mock of [`Runtime`].
    pub Runtime {}

    #[async_trait]
    impl Runtime for Runtime {
        fn kind(&self) -> WorkloadType;
        fn workload_name(&self) -> Result<String, Error>;
        async fn apply<'s, 'c>(
            &'s self,
            client: Applier<'c>,
            namespace: &str,
        ) -> Result<Applied, Error>;
        async fn delete<'s, 'c>(
            &'s self,
            client: Deleter<'c>,
            namespace: &str,
            if_missing: IfMissing,
        ) -> Result<(), Error>;
        async fn wait_ready<'a, 's, 'c>(
            &'s self,
            client: Waiter<'c>,
            namespace: &str,
            timeout: Duration,
            on_progress: &OnProgress<'a>,
        ) -> Result<(), Error>;
        async fn select_target<'s, 'c>(
            &'s self,
            client: Reader<'c>,
            namespace: &str,
        ) -> Result<TargetRef, Error>;
    }
}
