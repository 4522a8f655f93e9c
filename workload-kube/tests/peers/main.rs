//! What we believe of other projects' kinds, against those projects' running controllers.

#![cfg(test)]

mod kit;
