//! A program written against release 0.1. It uses all of the documented API of `phaseline`,
//! `phaseline-kube` and `phaseline-snapshots`, as it was then.
//!
//! **Never edit the files of this folder to follow the API.** They stand for the programs of other
//! people, which nobody can edit for them. If this no longer builds or passes, a promise is broken,
//! and the library must be mended. What later releases add is tested elsewhere.

// An item may be deprecated, as long as it goes on working.
#![allow(deprecated)]

mod catalogs;
mod extensions;
mod kubernetes;
mod packages;
mod queries;
mod requests;
mod scenarios;
mod types;
