use std::ffi::{OsStr, OsString};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;
use lcembed::Curve;
use lcembed_catalog::Input;

use crate::{Control, Error, Fault, Options, reading};

/// Light curves in any format that lcembed reads. Nothing is opened until they are used.
#[derive(Clone)]
pub struct Catalog(Place);

#[derive(Clone)]
enum Place {
    Named(Vec<OsString>),
    Memory(Input),
}

impl Catalog {
    /// Files, folders, HATS catalogues, or `s3://` and `https://` URLs. `-` is standard input.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self(Place::Named(names.into_iter().map(|name| name.as_ref().to_owned()).collect()))
    }

    /// Rows in memory, flat or nested. `name` is what messages call them.
    pub fn from_batches(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self(Place::Memory(Input::from_table(name, schema, batches)))
    }

    /// Rows that can be read only once, a batch at a time.
    pub fn from_stream(name: &str, stream: impl RecordBatchReader + Send + 'static) -> Self {
        Self(Place::Memory(Input::from_batches(name, stream)))
    }

    /// Calls `visit` with the id of each object and its curves, each with its band. The curves are cleaned as a job
    /// with these options would clean them, and are in time order.
    pub fn for_each_object(
        &self,
        options: &Options,
        control: &Control,
        mut visit: impl FnMut(&str, &[(Option<&str>, Curve<'_>)]) + Send,
    ) -> Result<(), Error> {
        Ok(reading::for_each_object(&options.spec()?, &self.find(control)?, control, &mut visit)?)
    }

    /// Empty for rows in memory.
    pub(crate) fn names(&self) -> &[OsString] {
        if let Place::Named(names) = &self.0 { names } else { &[] }
    }

    pub(crate) fn find(&self, control: &Control) -> Result<lcembed_catalog::Catalog, Fault> {
        Ok(match &self.0 {
            Place::Named(names) => lcembed_catalog::Catalog::find_cancellable(names, control.cancel.clone())?,
            Place::Memory(input) => input.clone().into(),
        })
    }
}
