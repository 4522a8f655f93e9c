//! What has cert-manager issue and renew the webhooks' certificate.

use serde_json::{Value, json};

use super::Installation;

/// The certificate has an authority of its own. A self-signed one would, at each renewal, reach
/// the `caBundle` a minute before it reaches the pods.
pub(super) fn objects(installation: &Installation) -> Vec<Value> {
    if !installation.uses_cert_manager() {
        return Vec::new();
    }
    let Installation {
        namespace, name, ..
    } = installation;
    let (root, authority) = (format!("{name}-self-signed"), format!("{name}-ca"));
    let serving = json!({
        "secretName": installation.secret(),
        "dnsNames": [format!("{}.{namespace}.svc", installation.service().0)],
        "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Always"},
        "issuerRef": {"kind": "Issuer", "name": authority},
    });
    let signing = json!({
        "secretName": authority,
        "isCA": true,
        "commonName": name,
        "duration": "87600h",
        // What the old certificate signed stays valid under the new one.
        "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Never"},
        "issuerRef": {"kind": "Issuer", "name": root},
    });
    let objects = [
        ("Certificate", name, serving),
        (
            "Issuer",
            &authority,
            json!({"ca": {"secretName": authority}}),
        ),
        ("Certificate", &authority, signing),
        ("Issuer", &root, json!({"selfSigned": {}})),
    ];
    let object = |(kind, name, spec): (_, &String, _)| {
        installation.object("cert-manager.io/v1", kind, name, &spec)
    };
    objects.map(object).into()
}
