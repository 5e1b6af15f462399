//! `embed`, `inspect` and `status`, run as a user would, with seeded weights.
//! Files that only Python's libraries write are tested in `tests/python/test_catalog_*.py`.

mod analysis;
mod classes;
mod curves;
mod defaults;
mod explore;
mod folders;
mod growth;
mod layouts;
mod library;
mod machine;
mod manual;
mod meaning;
mod options;
mod precision;
mod spec;
mod support;
mod surveys;
mod text;
mod units;
