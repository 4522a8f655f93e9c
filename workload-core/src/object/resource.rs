/// Implements k8s-openapi's `Resource`, `ListableResource` and `Metadata` for a struct with a
/// `metadata` field, so that `kube::Api` and constructors such as
/// [`Watch::of`](crate::reconcile::Watch::of) take it. Its name is its kind.
///
/// ```
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
/// use workload_core::object::ApiResource;
///
/// struct Render { metadata: ObjectMeta }
/// workload_core::impl_resource!(Render, "example.com", "v1", "renders", NamespaceResourceScope);
///
/// assert_eq!(ApiResource::of::<Render>().to_string(), "renders.example.com");
/// ```
#[macro_export]
macro_rules! impl_resource {
    ($kind:ident, $group:literal, $version:literal, $plural:literal, $scope:ident $(,)?) => {
        impl ::k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = ::k8s_openapi::$scope;
        }

        impl ::k8s_openapi::ListableResource for $kind {
            const LIST_KIND: &'static str = concat!(stringify!($kind), "List");
        }

        impl ::k8s_openapi::Metadata for $kind {
            type Ty = ::k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
