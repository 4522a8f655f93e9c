/// The `apiVersion` of Kueue's objects.
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
pub(super) const GROUP: &str = "kueue.x-k8s.io";
pub(super) const NAMESPACE: &str = "kueue-system";
