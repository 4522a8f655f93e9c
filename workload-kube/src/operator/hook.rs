use workload_core::admission::{Route, Webhook};
use workload_core::reconcile::Declaration;

/// A webhook that was added to an operator, with a path that no other has.
pub(super) struct Hook {
    pub(super) route: Route,
    pub(super) declaration: Declaration,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(super) webhook: Box<dyn Webhook>,
}
