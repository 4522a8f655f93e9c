/// A conda-forge package for Linux on x86-64.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "download"), expect(dead_code))]
pub(crate) struct Package {
    pub(super) name: &'static str,
    pub(super) extension: &'static str,
    pub(super) sha256: &'static str,
}

pub(crate) const KUBERNETES: Package = Package {
    name: "kubernetes-server-1.34.3-h6950dcc_0",
    extension: "conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
pub(crate) const ETCD: Package = Package {
    name: "etcd-3.4.16-ha8f183a_0",
    extension: "tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
pub(super) const KUBECTL: Package = Package {
    name: "kubernetes-client-1.34.3-h6950dcc_0",
    extension: "conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};
