//! A real local Kubernetes control plane, an in-memory cluster with faults, and conformance checks.
