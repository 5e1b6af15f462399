//! A stored classifier: its ONNX file, its metadata, and the rows that it gives.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::{DataType, Field, Metadata, Schema, SchemaRef};
use lcembed_onnx::loader::proto::StringStringEntryProto;
use lcembed_onnx::{Array, Device, OnnxRuntime, Options};
use lcembed_table::{Compared, Recipe, keep};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::evaluation::best;
use crate::graph::{self, Learnt};
use crate::inputs::{BAND, EMBEDDING, ID, Inputs, Objects, column, object_rows};

pub const PREDICTED_CLASS: &str = "predicted_class";

const FORMAT_VERSION: u64 = 1;
/// No classifier is nearly this large, so a larger file is something else.
const MAX_BYTES: u64 = 1 << 30;
const VERSION_KEY: &str = "lcembed.classifier_version";
const DESCRIPTION_KEY: &str = "lcembed.classifier";
/// The keys of a table's metadata that hold its recipe.
const RECIPE_KEYS: [&str; 7] =
    ["format_version", "recipe_version", "model", "weights_sha256", "options", "reading", "revisions"];
/// The graph always runs on this many objects, so it is planned once, and an object's numbers do not depend on its batch.
const BLOCK: usize = 64;
const STATUS: &str = "status";
const COUNTS: [&str; 2] = ["n_used", "n_dropped"];

/// The field `metadata_props` of ONNX's `ModelProto`. Protobuf merges messages that follow one another.
#[derive(Message)]
struct Properties {
    #[prost(message, repeated, tag = "14")]
    entries: Vec<StringStringEntryProto>,
}

/// What the graph's inputs and outputs stand for.
#[derive(Deserialize, Serialize)]
pub(crate) struct Description {
    #[serde(flatten)]
    pub inputs: Inputs,
    pub classes: Vec<String>,
    /// Whether the labels were integers, as the predicted classes then are.
    pub integer_classes: bool,
}

/// A trained classifier.
pub struct Model {
    name: String,
    bytes: Vec<u8>,
    description: Description,
    recipe: Option<Recipe>,
    runtime: OnnxRuntime,
}

impl Model {
    /// `metadata` is the training table's.
    pub(crate) fn new(learnt: &Learnt, description: &Description, metadata: &Metadata) -> Result<Self, Error> {
        let recipe = RECIPE_KEYS.map(|key| format!("lcembed.{key}")).into_iter();
        let recipe = recipe.filter_map(|key| Some((metadata.get(&key)?.clone(), key)));
        let ours =
            [(FORMAT_VERSION.to_string(), VERSION_KEY), (serde_json::json!(description).to_string(), DESCRIPTION_KEY)];
        let entries = recipe.chain(ours.map(|(value, key)| (value, key.to_owned())));
        let properties =
            Properties { entries: entries.map(|(value, key)| StringStringEntryProto { key, value }).collect() };
        Self::from_bytes("the classifier", [graph::model(learnt).encode_to_vec(), properties.encode_to_vec()].concat())
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let (file, mut bytes) = (path.display().to_string(), Vec::new());
        let unread = |cause| Error::Read { file: file.clone(), cause };
        if path.metadata().map_err(unread)?.len() > MAX_BYTES {
            return Err(Error::NotAClassifier { file });
        }
        File::open(path).and_then(|opened| opened.take(MAX_BYTES).read_to_end(&mut bytes)).map_err(unread)?;
        Self::from_bytes(&file, bytes)
    }

    /// `name` is what messages call the file.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        let file = || name.to_owned();
        let damaged = |cause: &dyn ToString| Error::Damaged { file: file(), cause: cause.to_string() };
        let is_ours = bytes.windows(graph::PRODUCER.len()).take(64).any(|run| run == graph::PRODUCER.as_bytes());
        let unreadable = |cause| if is_ours { damaged(&cause) } else { Error::NotAClassifier { file: file() } };
        let properties = Properties::decode(&bytes[..]).map_err(unreadable)?;
        let metadata: Metadata = properties.entries.into_iter().map(|entry| (entry.key, entry.value)).collect();
        let found = metadata.get(VERSION_KEY).and_then(|version| version.parse().ok());
        let found = found.ok_or_else(|| Error::NotAClassifier { file: file() })?;
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat { file: file(), found, known: FORMAT_VERSION });
        }
        let description = metadata.get(DESCRIPTION_KEY).map_or("", String::as_str);
        let description: Description = serde_json::from_str(description).map_err(|cause| damaged(&cause))?;
        let onnx = lcembed_onnx::loader::from_bytes(Path::new(name), bytes.clone())?;
        let runtime = OnnxRuntime::compile(&onnx, &Options::default().device(Device::Cpu))?;

        let Description { inputs, classes, .. } = &description;
        let embedding = inputs.bands.len().saturating_mul(inputs.width);
        let widths = [inputs.numbers.len(), embedding, classes.len(), 1].into_iter().filter(|&width| width > 0);
        let declared = runtime.inputs().iter().chain(runtime.outputs()).map(|tensor| *tensor.shape()?.get(1)?);
        if !declared.eq(widths.map(Some)) {
            return Err(damaged(&"its graph does not fit its metadata"));
        }
        let recipe = Recipe::from_metadata(Path::new(name), &metadata)?;
        Ok(Self { name: file(), bytes, description, recipe, runtime })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The ONNX file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What a table of classes records of its classifier.
    pub fn digest(&self) -> String {
        format!("{:016x}", twox_hash::XxHash64::oneshot(0, &self.bytes))
    }

    /// The columns that it reads and that the training table had kept from its input, each with its entry in `keep`.
    pub fn kept_columns(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.recipe.iter().flat_map(|recipe| &recipe.options.keep);
        let named = entries.map(|entry| (keep::name(entry), entry.as_str()));
        named.filter(|(name, _)| self.reads_column(name))
    }

    fn reads_column(&self, name: &str) -> bool {
        self.description.inputs.numbers.iter().any(|number| number.column == name)
    }

    pub fn classes(&self) -> &[String] {
        &self.description.classes
    }

    /// How the training table was made, unless it did not say.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.recipe.as_ref()
    }

    /// Which of a table's numbers it reads.
    pub fn reads(&self) -> Compared {
        let inputs = &self.description.inputs;
        Compared {
            embeddings: inputs.width > 0,
            features: inputs.numbers.iter().any(|number| number.column.starts_with("f_")),
        }
    }

    /// The columns of the result, for an embedding table with these.
    pub fn schema(&self, table: &str, embedded: SchemaRef) -> Result<SchemaRef, Error> {
        Ok(self.classify(table, &RecordBatch::new_empty(embedded))?.schema())
    }

    /// One row for each object of `batch`: its id, its status, its class, the probabilities, and its other columns but
    /// for the features.
    pub fn classify(&self, table: &str, batch: &RecordBatch) -> Result<RecordBatch, Error> {
        let Description { inputs, classes, integer_classes } = &self.description;
        let (rows, mut objects) = (object_rows(table, batch)?, Objects::default());
        inputs.read(table, batch, &rows, &mut objects)?;
        let (probabilities, novelty) = self.run(&objects)?;
        let status = |object: usize| match () {
            () if !objects.has_values[object] => "empty",
            () if !objects.has_band[object] => "other_bands",
            () if novelty[object] <= 1.0 => "ok",
            () => "unknown",
        };
        let known = Vec::from_iter(
            probabilities
                .chunks(classes.len())
                .enumerate()
                .map(|(object, row)| (status(object) == "ok").then_some(row)),
        );
        let floats = |pick: &dyn Fn(&[f32]) -> f32| {
            Arc::new(Float32Array::from_iter(known.iter().map(|row| row.map(pick)))) as ArrayRef
        };
        let names = StringArray::from_iter(known.iter().map(|row| row.map(|row| &classes[best(row)])));
        let is_measured = |object: usize| matches!(status(object), "ok" | "unknown");

        let firsts = UInt64Array::from_iter_values(rows.iter().map(|rows| rows.start as u64));
        let first = |cells: &ArrayRef| arrow_select::take::take(cells, &firsts, None);
        let mut columns = vec![
            (ID.to_owned(), first(&batch[ID])?),
            (STATUS.to_owned(), Arc::new(StringArray::from_iter_values((0..rows.len()).map(status)))),
            (
                PREDICTED_CLASS.to_owned(),
                arrow_cast::cast(&names, if *integer_classes { &DataType::Int64 } else { &DataType::Utf8 })?,
            ),
            ("probability".to_owned(), floats(&|row| row[best(row)])),
        ];
        columns.extend(
            classes.iter().enumerate().map(|(class, name)| (format!("probability_{name}"), floats(&|row| row[class]))),
        );
        let novelty = (0..rows.len()).map(|object| is_measured(object).then_some(novelty[object]));
        columns.push(("novelty".to_owned(), Arc::new(Float32Array::from_iter(novelty))));
        let added = columns.len();
        for (field, cells) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let name = field.name();
            if COUNTS.contains(&name.as_str()) {
                let counts = column(table, batch, name, &DataType::Int64)?;
                let counts = counts.as_primitive::<Int64Type>().values();
                let sums = rows
                    .iter()
                    .map(|rows| counts[rows.clone()].iter().fold(0, |sum: i64, count| sum.saturating_add(*count)));
                columns.push((name.clone(), Arc::new(Int64Array::from_iter_values(sums))));
            } else if !(is_of_one_band(name, &inputs.bands) || name.starts_with("f_") && self.reads_column(name)) {
                if columns[..added].iter().any(|(taken, _)| taken == name) {
                    return Err(Error::ColumnTaken { table: table.to_owned(), column: name.clone() });
                }
                columns.push((name.clone(), first(cells)?));
            }
        }
        let fields =
            Vec::from_iter(columns.iter().map(|(name, cells)| Field::new(name, cells.data_type().clone(), true)));
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.into_iter().map(|(_, cells)| cells).collect())?)
    }

    /// The probabilities, row after row, and each object's novelty.
    fn run(&self, objects: &Objects) -> Result<(Vec<f32>, Vec<f32>), Error> {
        let (count, classes) = (objects.has_band.len(), self.classes().len());
        let (mut probabilities, mut novelty) = (Vec::with_capacity(count * classes), Vec::with_capacity(count));
        for start in (0..count).step_by(BLOCK) {
            let size = BLOCK.min(count - start);
            let block = |(name, values): (&'static str, &Vec<f32>)| {
                let width = values.len() / count;
                let mut block = values[start * width..][..size * width].to_vec();
                block.resize(BLOCK * width, 0.0);
                (width > 0).then(|| (name, Array::from_f32([BLOCK, width], block)))
            };
            let blocks = [(graph::NUMBERS, &objects.numbers), (graph::EMBEDDING, &objects.embeddings)].map(block);
            let inputs = Vec::from_iter(blocks.iter().flatten().map(|(name, block)| (*name, block)));
            let outputs = self.runtime.run_only(&inputs, &[graph::PROBABILITIES, graph::NOVELTY])?;
            for ((output, width), all) in outputs.iter().zip([classes, 1]).zip([&mut probabilities, &mut novelty]) {
                let values = output.as_f32().filter(|values| values.len() == BLOCK * width);
                let misfit = || Error::Damaged {
                    file: self.name.clone(),
                    cause: "its outputs have other shapes than it declares".into(),
                };
                all.extend_from_slice(&values.ok_or_else(misfit)?[..size * width]);
            }
        }
        Ok((probabilities, novelty))
    }
}

/// Whether a column of an embedding table is not carried to the result. A wide row names its bands as `g,r`.
fn is_of_one_band(name: &str, bands: &[String]) -> bool {
    let is_status = |band: &str| name.strip_prefix("status_") == Some(band);
    [ID, BAND, STATUS, EMBEDDING].contains(&name) || bands.iter().flat_map(|joined| joined.split(',')).any(is_status)
}
