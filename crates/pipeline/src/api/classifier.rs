use std::path::Path;
use std::sync::Arc;

use lcembed_classifier::Model;
use lcembed_common::atomic::PendingFile;
use lcembed_table::OutputKind;

use crate::classify::OfTables;
use crate::{Error, Evaluation, Fault, JobSpec, Output, Progress, Summary, Table, TrainOptions};

/// A trained classifier: one ONNX file, with the training table's recipe in its metadata. A clone is cheap.
///
/// [`Table::train`] makes one. It classifies light curves through [`Job::classifying`](crate::Job::classifying), and
/// embeddings through [`Table::classify`].
#[derive(Clone)]
pub struct Classifier(pub(crate) Arc<Model>);

impl Classifier {
    /// Reads a file that [`Table::train`] or `lcembed train` wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self(Arc::new(Model::open(path.as_ref())?)))
    }

    /// The same, from the file's bytes.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self(Arc::new(Model::from_bytes("the classifier", bytes)?)))
    }

    /// The ONNX file.
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The classes, in the order of the probabilities.
    pub fn classes(&self) -> &[String] {
        self.0.classes()
    }

    /// Writes the ONNX file, whole or not at all. Only with `force` does it replace a file that is not a classifier.
    pub fn save(&self, path: impl AsRef<Path>, force: bool) -> Result<(), Error> {
        if !force {
            OutputKind::Classifier.check_replaceable(path.as_ref())?;
        }
        Ok(PendingFile::holding(path.as_ref(), self.bytes())?.commit()?)
    }
}

impl Table {
    /// Trains a classifier on the labelled objects, and writes it to `output` if that is given. The result does not
    /// depend on the threads.
    pub fn train(&self, options: &TrainOptions, output: Option<&Path>) -> Result<(Classifier, Evaluation), Error> {
        if let Some(path) = output {
            self.protect(path)?;
            self.check_replaceable(path, OutputKind::Classifier)?;
            PendingFile::create(path)?;
        }
        let (count, batches) = (self.rows(), self.stored_batches(None)?.map(|batch| Ok(batch?)));
        let progress = |fraction| self.control.report(Progress { stage: "training", fraction, count });
        let train =
            || lcembed_classifier::train(&self.name, self.schema(), batches, options, &self.control.cancel, &progress);
        let (model, evaluation) = self.threads.install(train)??;
        let classifier = Classifier(Arc::new(model));
        output.map(|path| classifier.save(path, true)).transpose()?;
        Ok((classifier, evaluation))
    }

    /// Writes one row for each object to a Parquet file, or to memory: its class, and the probability of each class.
    ///
    /// For a folder of parts, give the table's path to a [`Job`](crate::Job) that is [classifying](crate::Job::classifying).
    pub fn classify(&self, classifier: &Classifier, output: &Output) -> Result<Summary, Error> {
        if matches!(output, Output::Folder(_)) {
            return Err(Fault::StreamToFolder { input: self.name.clone() }.into());
        }
        let mut spec = JobSpec::default();
        spec.output.force = self.force;
        let (classifier, tables) = (&*classifier.0, std::slice::from_ref(self));
        let job = OfTables { classifier, spec: &spec, control: &self.control, tables, done: 0.into() };
        Ok(self.threads.install(|| job.run(output))??)
    }
}
