//! KaiwoService: types, workload handlers and a reconciler.
