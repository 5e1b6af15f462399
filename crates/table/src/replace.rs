//! Keeps a command from replacing a file that it could not have written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use arrow_schema::Schema;

use crate::columns::EMBEDDING;
use crate::read::StoredFile;
use crate::{Error, id_table, keys};

/// How much of a file's start is searched for the mark of its kind.
const HEAD_BYTES: u64 = 4096;

/// What a command writes. It may replace only a file of the same kind.
#[derive(Clone, Copy, Debug)]
pub enum OutputKind<'a> {
    /// An embedding table, in Parquet or as a `.npy` pair.
    Embeddings,
    /// Another Parquet table, such as a list of neighbours, with these columns.
    Table(&'a Schema),
    /// The page of a map.
    Map,
    /// An output of an ONNX model, as `.npy`.
    Array,
    /// The ONNX file of a classifier.
    Classifier,
    /// A Chrome trace.
    Trace,
}

impl OutputKind<'_> {
    /// Fails if writing to `path` would replace anything but an empty file, or an earlier output of this kind.
    pub fn check_replaceable(self, path: &Path) -> Result<(), Error> {
        let is_ours = match (self, id_table(path)) {
            (Self::Embeddings, Some(ids)) => {
                // The ids say whose the pair is. They are replaced too.
                let is_pair = our_parquet(&ids).is_some_and(|ids| has_recipe(&ids) && !has_embeddings(&ids));
                self.refuse_unless(is_pair, &ids)?;
                is_pair
            }
            (Self::Embeddings, None) => {
                our_parquet(path).is_some_and(|file| has_recipe(&file) && has_embeddings(&file))
            }
            (Self::Table(schema), _) => our_parquet(path).is_some_and(|file| is_alike(file.schema(), schema)),
            (Self::Map, _) => head(path).contains("<title>lcembed map"),
            // NumPy puts no space between the last comma of a shape and the parenthesis.
            (Self::Array, ids) => {
                [", ), }", "(), }"].iter().any(|end| head(path).contains(end)) && !ids.is_some_and(|ids| ids.exists())
            }
            (Self::Classifier, _) => head(path).contains("lcembed train"),
            (Self::Trace, _) => head(path).contains("\"traceEvents\""),
        };
        self.refuse_unless(is_ours, path)
    }

    fn refuse_unless(self, is_ours: bool, path: &Path) -> Result<(), Error> {
        if is_ours || !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(());
        }
        let kind = match self {
            Self::Embeddings => "an embedding table",
            Self::Table(_) => "a table of these results",
            Self::Map => "a map",
            Self::Array => "a model's output",
            Self::Classifier => "a classifier",
            Self::Trace => "a trace",
        };
        Err(Error::WouldReplace { path: path.to_owned(), kind })
    }
}

/// A table that was saved again by another program may hold the user's own work, so it does not count as ours.
fn our_parquet(path: &Path) -> Option<StoredFile> {
    StoredFile::open_parquet(path).ok().filter(StoredFile::has_our_writer)
}

fn has_recipe(file: &StoredFile) -> bool {
    file.metadata(keys::FORMAT_VERSION).is_some()
}

fn has_embeddings(file: &StoredFile) -> bool {
    file.schema().index_of(EMBEDDING).is_ok()
}

/// Neighbours and outliers count as one kind, since both are rankings. Kept columns come later, and may differ.
fn is_alike(first: &Schema, second: &Schema) -> bool {
    let [first, second] =
        [first, second].map(|schema| Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())));
    let both_have =
        |run: &[&str]| [&first, &second].iter().all(|names| names.windows(run.len()).any(|some| some == run));
    first == second || both_have(&["rank", "distance"]) || both_have(&["id", "status", "predicted_class"])
}

/// The start of a regular file as text, or nothing if it cannot be read.
fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
