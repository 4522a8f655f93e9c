use std::process::Command;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Config,
    api::{ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::json;
use workload_testkit::{Component, eventually, free_address};

use crate::{config_map, options, shared};

#[tokio::test]
async fn equal_options_share_one_control_plane_and_namespaces_differ() {
    let ((first, one), (second, other)) = tokio::join!(shared(), shared());
    assert!(std::ptr::eq(first, second));
    assert_ne!(one.name(), other.name());
    let impossible = options().arg(Component::Etcd, "--no-such-flag");
    assert!(impossible.shared().await.is_err());
}

#[tokio::test]
async fn the_kubeconfig_serves_kube_and_kubectl() {
    let (plane, ns) = shared().await;
    ns.create(&config_map("seen")).await.unwrap();

    let file = Kubeconfig::read_from(plane.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
        .await
        .unwrap();
    config.proxy_url = None;
    let maps = Api::<ConfigMap>::namespaced(Client::try_from(config).unwrap(), ns.name());
    maps.get("seen").await.unwrap();

    let mut kubectl = plane.kubectl().await.unwrap();
    let output = kubectl
        .args(["get", "configmaps", "-o", "name", "-n", ns.name()])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "configmap/seen\n",
        "{output:?}"
    );
}

#[tokio::test]
async fn users_and_service_accounts_have_only_the_permissions_bound_to_them() {
    let (plane, ns) = shared().await;
    let rbac = "rbac.authorization.k8s.io";
    let role = json!({
        "apiVersion": format!("{rbac}/v1"),
        "kind": "Role",
        "metadata": {"name": "reader"},
        "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}],
    });
    ns.create(&role).await.unwrap();
    let subjects = [
        (
            plane.user("auditor"),
            json!({"kind": "User", "name": "auditor"}),
        ),
        (
            plane.service_account(ns.name(), "operator"),
            json!({"kind": "ServiceAccount", "name": "operator", "namespace": ns.name()}),
        ),
    ];
    for (user, subject) in subjects {
        let maps = Api::<ConfigMap>::namespaced(user.unwrap().client().unwrap(), ns.name());
        let all = ListParams::default();
        let refused = maps.list(&all).await.unwrap_err();
        assert!(matches!(refused, kube::Error::Api(status) if status.is_forbidden()));
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "RoleBinding",
            "metadata": {"name": subject["name"]},
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "reader"},
            "subjects": [subject],
        });
        ns.create(&binding).await.unwrap();
        eventually("the binding to hold", || maps.list(&all), |_| true)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn writes_are_recorded_by_user_as_soon_as_they_are_answered() {
    let (plane, ns) = shared().await;
    let user = plane.admin_user(ns.name()).unwrap();
    let maps = Api::<ConfigMap>::namespaced(user.client().unwrap(), ns.name());
    maps.list(&ListParams::default()).await.unwrap();
    assert_eq!(plane.writes_by(user.name()).unwrap(), []);

    let map = serde_json::from_value(config_map("twice")).unwrap();
    for (count, code) in [(1, 201), (2, 409)] {
        let _ = maps.create(&PostParams::default(), &map).await;
        let writes = plane.writes_by(user.name()).unwrap();
        assert_eq!(writes.len(), count);
        let last = writes.last().unwrap();
        assert_eq!(
            [&last.verb, &last.resource, &last.namespace, &last.name],
            ["create", "configmaps", ns.name(), "twice"]
        );
        assert_eq!(last.code, code);
    }
    let writes = plane.writes_by("workload-testkit").unwrap();
    assert!(writes.iter().any(|write| write.resource == "nodes/status"));
}

#[tokio::test]
async fn a_serving_certificate_and_a_free_address_make_a_trusted_server() {
    use std::{
        io::{Read, Write},
        net::{TcpListener, TcpStream},
        sync::Arc,
    };

    use rustls::{
        ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    };

    let (plane, _) = shared().await;
    let certificate = plane.serving_certificate().unwrap();
    let address = free_address().unwrap();
    assert!(address.ip().is_loopback());
    assert_ne!(address, free_address().unwrap());

    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let chain = vec![CertificateDer::from_pem_file(certificate.dir().join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certificate.dir().join("tls.key")).unwrap();
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let server = ServerConnection::new(Arc::new(config.unwrap())).unwrap();
    let listener = TcpListener::bind(address).unwrap();
    std::thread::spawn(move || StreamOwned::new(server, listener.accept()?.0).write_all(b"hi"));

    let bundle = STANDARD.decode(certificate.ca_bundle()).unwrap();
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(&bundle).unwrap())
        .unwrap();
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let client = ClientConnection::new(Arc::new(config), address.ip().into()).unwrap();
    let mut greeting = [0; 2];
    let mut stream = StreamOwned::new(client, TcpStream::connect(address).unwrap());
    stream.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hi");
}

/// A second provider beside the user's own would make rustls panic in the user's tests.
#[test]
fn the_kit_switches_on_no_tls_provider() {
    let output = Command::new(env!("CARGO"))
        .args([
            "tree",
            "--offline",
            "--package=workload-testkit",
            "--edges=normal",
        ])
        .args(["--prefix=none", "--format={p} {f}"])
        .env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION")
        .output()
        .unwrap();
    let tree = String::from_utf8_lossy(&output.stdout);
    let rustls = tree.lines().find(|line| line.starts_with("rustls v"));
    let rustls = rustls.unwrap_or_else(|| panic!("{output:?}"));
    assert!(
        !rustls.contains("ring") && !rustls.contains("aws"),
        "{rustls}"
    );
}
