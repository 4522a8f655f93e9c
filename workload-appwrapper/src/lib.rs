//! AppWrapper v1beta2 and MCAD v1beta1: types, reconcilers and migration.
