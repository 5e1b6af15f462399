use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use lcembed_table::Recipe;
use serde_json::{Map, Value};

use crate::recipe::Purpose;
use crate::{Fault, JobSpec};

/// The options of `lcembed embed`, by keyword: `--zero-point 25` is `set("zero_point", 25)`, as in Python.
///
/// It holds only those that were set. The others get their defaults, or the stored values of a folder that is resumed
/// or a table that is queried. Keywords and values are checked when the options are used.
///
/// ```
/// use lcembed_pipeline::{ErrorKind, Job, Options};
///
/// let options = Options::default().set("bands", "g,r").set("min_points", 10).set("features", true);
/// assert!(Job::new(options.clone()).is_ok());
///
/// let error = Job::new(options.set("min_point", 10)).err().unwrap();
/// assert_eq!(error.kind(), ErrorKind::Options);
/// assert_eq!(error.to_string(), "there is no option `min_point`; did you mean `min_points`?");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    keywords: Map<String, Value>,
    /// A path need not be UTF-8, so it is also kept as it is.
    paths: BTreeMap<String, PathBuf>,
}

impl Options {
    /// Sets an option to the text that the command would take, or a switch to `true` or `false`.
    pub fn set(self, keyword: &str, value: impl Display) -> Self {
        let text = value.to_string();
        let switch = text.parse().ok().filter(|_| JobSpec::is_switch(keyword));
        self.with(keyword, switch.map_or(Value::String(text), Value::Bool))
    }

    /// Sets an option that can be repeated, such as `where`, or that takes a list.
    pub fn set_all(self, keyword: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.with(keyword, values.into_iter().map(|value| value.to_string()).collect())
    }

    /// Sets an option that names a file or a folder, such as `weights`.
    pub fn set_path(self, keyword: &str, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let mut options = self.set(keyword, path.display());
        options.paths.insert(keyword.to_owned(), path);
        options
    }

    fn with(mut self, keyword: &str, value: Value) -> Self {
        self.paths.remove(keyword);
        self.keywords.insert(keyword.to_owned(), value);
        self
    }

    /// The keywords that were given a value.
    pub(crate) fn keywords(&self) -> impl Iterator<Item = &String> {
        self.keywords.iter().filter(|(_, value)| !value.is_null()).map(|(keyword, _)| keyword)
    }

    /// These options over the defaults.
    pub(crate) fn spec(&self) -> Result<JobSpec, Fault> {
        JobSpec::from_keywords(self.keywords.clone()).map(|spec| self.with_exact_paths(spec))
    }

    /// These options over those that `recipe` stores.
    pub(crate) fn spec_over(&self, recipe: &Recipe, purpose: Purpose) -> Result<JobSpec, Fault> {
        JobSpec::from_recipe(recipe, self.keywords.clone(), purpose).map(|spec| self.with_exact_paths(spec))
    }

    fn with_exact_paths(&self, mut spec: JobSpec) -> JobSpec {
        spec.model.weights = self.paths.get("weights").cloned().or(spec.model.weights);
        spec.output.join = self.paths.get("join").cloned().or(spec.output.join);
        spec
    }
}
