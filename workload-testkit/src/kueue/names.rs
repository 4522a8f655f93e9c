/// The `apiVersion` of Kueue's objects.
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
pub(super) const GROUP: &str = "kueue.x-k8s.io";
pub(super) const NAMESPACE: &str = "kueue-system";
/// The admission check of a MultiKueue manager, and its configuration.
pub(super) const MULTIKUEUE: &str = "multikueue";
/// The service account of a MultiKueue manager.
pub(super) const ACCOUNT: &str = "kueue-controller-manager";
