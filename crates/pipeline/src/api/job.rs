use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;
use lcembed::Embedder;
use lcembed_backend::{Threads, profile};
use lcembed_catalog::Input;
use lcembed_common::atomic::PendingFile;
use lcembed_table::{OutputKind, Recipe};

use crate::job::Run;
use crate::recipe::Purpose;
use crate::{Catalog, Control, Error, Fault, JobSpec, Options, Output, Summary, model};

/// Embeds every light curve of a catalogue, as `lcembed embed` does. Its memory does not grow with the catalogue.
#[derive(Clone)]
#[must_use]
pub struct Job {
    pub(super) options: Options,
    embedder: Option<Embedder>,
    joined: Option<Catalog>,
    control: Control,
    trace: Option<PathBuf>,
}

impl Job {
    /// Fails if the options are wrong whatever the input.
    pub fn new(options: Options) -> Result<Self, Error> {
        options.spec()?;
        Ok(Self { options, embedder: None, joined: None, control: Control::default(), trace: None })
    }

    /// Uses a model that is already loaded. The job then fails if an option asks for another.
    pub fn with_embedder(self, embedder: Embedder) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Joins these rows, one for each object, in place of the file that the option `join` names.
    pub fn joining(self, rows: Catalog) -> Self {
        Self { joined: Some(rows), ..self }
    }

    /// Reports progress to `control`, and stops when that is cancelled.
    pub fn controlled_by(self, control: Control) -> Self {
        Self { control, ..self }
    }

    /// Times each stage and layer, for the summary and for a Chrome trace at `path`. Profile one job at a time.
    pub fn profiled(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// The indices of the columns that the job would read from rows with this schema.
    pub fn needed_columns(&self, schema: SchemaRef) -> Result<Vec<usize>, Error> {
        Ok(self.prepare(self.options.spec()?)?.needed_columns(schema)?)
    }

    /// Runs the job on threads of its own, or on the rayon pool that it is called from.
    ///
    /// A folder that an earlier run began is continued, with its stored value for each option that is not set.
    pub fn run(&self, curves: &Catalog, output: &Output) -> Result<Summary, Error> {
        let mut spec = self.options.spec()?;
        if let Output::Folder(path) = output {
            if curves.names().iter().any(|name| name == "-") {
                return Err(Fault::StreamToFolder { input: "standard input".to_owned() }.into());
            }
            // Options that cannot go with the stored ones are left as they are, for the folder to say what differs.
            let stored = lcembed_table::Folder::recipe(path)?;
            let continued = stored.and_then(|recipe| self.options.spec_over(&recipe, Purpose::Resume).ok());
            if let Some(continued) = continued {
                continued.log_what_it_adds_to(&spec);
                spec = continued;
            }
        }
        self.run_spec(spec, curves, output)
    }

    /// Embeds into memory as `recipe` did, except for the options that are set.
    pub(super) fn run_like(&self, recipe: &Recipe, curves: &Catalog) -> Result<Summary, Error> {
        self.run_spec(self.options.spec_over(recipe, Purpose::Query)?, curves, &Output::Memory)
    }

    fn run_spec(&self, spec: JobSpec, curves: &Catalog, output: &Output) -> Result<Summary, Error> {
        if self.trace.is_some() {
            profile::start();
        }
        let finding = profile::span("stage", "find");
        let (catalog, run) = (curves.find(&self.control)?, self.prepare(spec)?);
        drop(finding);
        let trace = self.trace.as_ref().map(|path| trace_file(path, &run.spec, &catalog, output)).transpose()?;
        let threads = Threads::new(run.spec.run.threads);
        let mut summary = threads.install(|| run.run(&catalog, output))??;
        if let Some(mut file) = trace {
            let trace = profile::finish();
            trace.write_chrome(&mut file).map_err(|error| file.fail(error))?;
            file.commit()?;
            summary.profile = Some(format!("\n{}\n{}", trace.summary("stage"), trace.summary("layer").trim_end()));
        }
        if summary.failures.is_empty() { Ok(summary) } else { Err(Fault::Incomplete(Box::new(summary)).into()) }
    }

    fn prepare(&self, mut spec: JobSpec) -> Result<Run, Fault> {
        if let Some(embedder) = &self.embedder {
            model::adopt(&mut spec, &self.options.spec()?, embedder)?;
        }
        spec.check()?;
        let one_file = |rows: Catalog| match <[Input; 1]>::try_from(rows.find(&self.control)?.inputs()) {
            Ok([input]) => Ok(input),
            Err(_) => Err(Fault::JoinOfSeveralFiles),
        };
        let joined = self.joined.clone().or_else(|| spec.output.join.as_ref().map(|name| Catalog::new([name])));
        let joined = joined.map(one_file).transpose()?;
        Ok(Run { spec, embedder: self.embedder.clone(), joined, control: self.control.clone() })
    }
}

/// Fails unless the trace can be written, and replaces nothing that the job reads or writes.
fn trace_file(
    path: &Path,
    spec: &JobSpec,
    catalog: &lcembed_catalog::Catalog,
    output: &Output,
) -> Result<PendingFile, Fault> {
    let inputs = spec.model.weights.iter().chain(&spec.output.join).map(|input| Output::File(input.clone()));
    if inputs.chain([output.clone()]).any(|file| file.may_write(path)) {
        return Err(Fault::TraceInTheWay { path: path.to_owned() });
    }
    catalog.protect(path)?;
    if !spec.output.force {
        OutputKind::Trace.check_replaceable(path)?;
    }
    Ok(PendingFile::create(path)?)
}
