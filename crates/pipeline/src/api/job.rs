use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use lcembed::Embedder;
use lcembed_backend::{Threads, profile};
use lcembed_common::atomic::PendingFile;
use lcembed_table::{OutputKind, Recipe, keep};

use crate::classify::OfTables;
use crate::job::Run;
use crate::recipe::Purpose;
use crate::{Catalog, Classifier, Control, Error, Fault, JobSpec, Options, Output, Summary, Table, model};

/// The options that still mean something when the input is embedded already.
const FOR_TABLES: [&str; 5] = ["keep", "threads", "shard", "force", "separate_files"];

/// Embeds every light curve of a catalogue, as `lcembed embed` does. Its memory does not grow with the catalogue.
#[derive(Clone)]
#[must_use]
pub struct Job {
    pub(super) options: Options,
    /// The options over their defaults.
    named: Arc<JobSpec>,
    embedder: Option<Embedder>,
    classifier: Option<Classifier>,
    joined: Option<Catalog>,
    control: Control,
    trace: Option<PathBuf>,
}

impl Job {
    /// Fails if the options are wrong whatever the input.
    pub fn new(options: Options) -> Result<Self, Error> {
        let named = Arc::new(options.spec()?);
        Ok(Self {
            options,
            named,
            embedder: None,
            classifier: None,
            joined: None,
            control: Control::default(),
            trace: None,
        })
    }

    /// Uses a model that is already loaded. The job then fails if an option asks for another.
    pub fn with_embedder(self, embedder: Embedder) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Writes one row for each object with its class, as `lcembed classify` does.
    ///
    /// Curves are embedded as the classifier's training table was, except for the options that are set. The catalogue
    /// may also name tables that are embedded already.
    pub fn classifying(self, classifier: Classifier) -> Self {
        Self { classifier: Some(classifier), ..self }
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
        Ok(self.prepare(self.spec()?)?.needed_columns(schema)?)
    }

    /// Runs the job on threads of its own, or on the rayon pool that it is called from.
    ///
    /// A folder that an earlier run began is continued, with its stored value for each option that is not set.
    pub fn run(&self, curves: &Catalog, output: &Output) -> Result<Summary, Error> {
        if let Some(classifier) = &self.classifier
            && let Some(tables) = tables_among(curves)?
        {
            return self.classify_tables(classifier, curves, &tables, output);
        }
        let mut spec = self.spec()?;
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

    /// The options over their defaults, or over those of the classifier's training table.
    fn spec(&self) -> Result<JobSpec, Fault> {
        let Some(Classifier(classifier)) = &self.classifier else { return Ok(JobSpec::clone(&self.named)) };
        let no_recipe = || Fault::ClassifierWithoutRecipe { classifier: classifier.name().to_owned() };
        let mut spec = self.options.spec_over(classifier.recipe().ok_or_else(no_recipe)?, Purpose::Query)?;
        let further = Vec::from_iter(classifier.kept_columns().filter(|(name, _)| !keep::makes(&spec.read.keep, name)));
        spec.read.keep.extend(further.into_iter().map(|(_, entry)| entry.to_owned()));
        Ok(spec)
    }

    fn classify_tables(
        &self,
        Classifier(classifier): &Classifier,
        named: &Catalog,
        tables: &[Table],
        output: &Output,
    ) -> Result<Summary, Error> {
        if let Some(keyword) = self.options.keywords().find(|keyword| !FOR_TABLES.contains(&keyword.as_str())) {
            return Err(Fault::OptionForCurves { name: keyword.clone(), table: tables[0].name.clone() }.into());
        }
        let spec = &*self.named;
        let job = OfTables { classifier, spec, control: &self.control, tables, done: 0.into() };
        let summary = Threads::new(spec.run.threads).install(|| match output {
            Output::Folder(path) => job.run_into_folder(&named.find(&self.control)?, path),
            _ => job.run(output),
        })??;
        if_complete(summary)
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
        let (threads, starts_threads) = (Threads::new(run.spec.run.threads), rayon::current_thread_index().is_none());
        let mut summary = threads.install(|| {
            if starts_threads {
                log::debug!("threads: {}", rayon::current_num_threads());
            }
            run.run(&catalog, output)
        })??;
        if let Some(mut file) = trace {
            let trace = profile::finish();
            trace.write_chrome(&mut file).map_err(|error| file.fail(error))?;
            file.commit()?;
            summary.profile = Some(format!("\n{}\n{}", trace.summary("stage"), trace.summary("layer").trim_end()));
        }
        if_complete(summary)
    }

    fn prepare(&self, mut spec: JobSpec) -> Result<Run, Fault> {
        if let Some(embedder) = &self.embedder {
            model::adopt(&mut spec, &self.named, embedder)?;
        }
        spec.check()?;
        let joined = self.joined.clone().or_else(|| spec.output.join.as_ref().map(|name| Catalog::new([name])));
        let joined = joined.map(|rows| rows.find(&self.control)).transpose()?;
        let classifier = self.classifier.as_ref().map(|classifier| classifier.0.clone());
        Ok(Run { spec, embedder: self.embedder.clone(), classifier, joined, control: self.control.clone() })
    }
}

fn if_complete(summary: Summary) -> Result<Summary, Error> {
    if summary.failures.is_empty() { Ok(summary) } else { Err(Fault::Incomplete(Box::new(summary)).into()) }
}

/// The tables of embeddings that `inputs` name, if the first is one.
fn tables_among(inputs: &Catalog) -> Result<Option<Vec<Table>>, Fault> {
    let Some((first, others)) = inputs.names().split_first() else { return Ok(None) };
    let Some(first) = Table::at(Path::new(first))? else { return Ok(None) };
    let others = others.iter().map(|name| Table::open_file(Path::new(name)));
    [Ok(first)].into_iter().chain(others).collect::<Result<_, _>>().map(Some)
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
