use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use lcembed::{Embedder, EmbedderBuilder};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

pub const BOLT: &str = "chronos-bolt-tiny";
pub const HEADER: &str = "id,mjd,band,mag,magerr\n";

/// Seeded weights, written once for each run of the tests.
pub fn weights(model: &str) -> PathBuf {
    static WRITTEN: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let write = || {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("catalog-{model}.safetensors"));
        lcembed::testing::write_seeded_weights(model.parse().unwrap(), &path).unwrap();
        path
    };
    WRITTEN.lock().unwrap().entry(model.to_owned()).or_insert_with(write).clone()
}

/// The library with the same weights: what the command's rows are checked against.
pub fn embedder(model: &str) -> EmbedderBuilder {
    Embedder::builder(model.parse().unwrap()).weights(weights(model)).threads(1)
}

/// Times and magnitudes that text holds exactly.
pub fn star(seed: usize, points: usize) -> (Vec<f64>, Vec<f64>) {
    let mag = |at: usize| 17.0 + ((at * at * 7 + at * (seed % 61 + 3) + seed) % 64) as f64 / 64.0;
    ((0..points).map(|at| 59_000.0 + 1.25 * at as f64).collect(), (0..points).map(mag).collect())
}

/// The lines of one curve, under [`HEADER`].
pub fn lines(id: &str, band: &str, seed: usize, points: usize) -> String {
    let (time, mag) = star(seed, points);
    time.iter().zip(mag).map(|(time, mag)| format!("{id},{time},{band},{mag},0.25\n")).collect()
}

/// Objects with these numbers, each in g and r.
pub fn table(objects: std::ops::Range<usize>, points: usize) -> String {
    let curves = objects.flat_map(|id| {
        [("g", 2 * id), ("r", 2 * id + 1)].map(|(band, seed)| lines(&id.to_string(), band, seed, points))
    });
    HEADER.to_owned() + &curves.collect::<String>()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub id: String,
    pub band: String,
    pub status: String,
    pub used: i32,
    pub dropped: i32,
    pub embedding: Option<Vec<f32>>,
}

fn floats(array: ArrayRef) -> Vec<f32> {
    match array.as_fixed_size_list_opt() {
        Some(list) => floats(list.values().clone()),
        None => arrow_cast::cast(&array, &DataType::Float32).unwrap().as_primitive::<Float32Type>().values().to_vec(),
    }
}

pub fn rows_of(batch: &RecordBatch) -> Vec<Row> {
    let row = |at: usize| {
        let text = |name: &str| array_value_to_string(&batch[name], at).unwrap();
        let count = |name: &str| batch[name].as_primitive::<Int32Type>().value(at);
        let cells = &batch["embedding"];
        let cell = || cells.as_list_opt::<i32>().map_or_else(|| cells.slice(at, 1), |list| list.value(at));
        let embedding = cells.is_valid(at).then(|| floats(cell()));
        Row {
            id: text("id"),
            band: text("band"),
            status: text("status"),
            used: count("n_used"),
            dropped: count("n_dropped"),
            embedding,
        }
    };
    (0..batch.num_rows()).map(row).collect()
}

/// Each row as `id band status n_used n_dropped`.
pub fn outline(rows: &[Row]) -> Vec<String> {
    assert!(rows.iter().all(|row| row.embedding.is_some() == (row.status == "ok")));
    rows.iter().map(|row| format!("{} {} {} {} {}", row.id, row.band, row.status, row.used, row.dropped)).collect()
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    assert!(!text.contains("panicked"), "{text}");
    for word in words {
        assert!(text.contains(word), "`{word}` is not in: {text}");
    }
}

/// A temporary folder in which commands run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder that holds `in.csv`.
    pub fn with(contents: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("in.csv", contents);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries =
            fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = entries.collect();
        names.sort();
        names
    }

    /// `line` is split at spaces; `~` stands for a space within an argument. `embed` gets seeded weights.
    pub fn command(&self, line: &str) -> Command {
        let words: Vec<_> = line.split_whitespace().map(|word| word.replace('~', " ")).collect();
        let mut command = Command::new(env!("CARGO_BIN_EXE_lcembed"));
        command.args(&words).current_dir(self.0.path()).env_remove("SLURM_ARRAY_TASK_ID").env("HF_HUB_OFFLINE", "1");
        if words[0] == "embed" && !line.contains("--model none") {
            let model = words.iter().skip_while(|word| *word != "--model").nth(1);
            command.arg("--weights").arg(weights(model.map_or(BOLT, String::as_str)));
        }
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// Runs a command that must succeed, and returns its standard error.
    #[track_caller]
    pub fn succeed(&self, line: &str) -> String {
        let output = self.run(line);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {said}");
        said
    }

    /// Runs a command that must fail with all these words.
    #[track_caller]
    pub fn fail(&self, line: &str, words: &[&str]) {
        let output = self.run(line);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{line} ended with {}: {said}", output.status);
        assert_says(&said, words);
    }

    #[track_caller]
    pub fn inspect(&self, arguments: &str) -> Value {
        let output = self.run(&format!("inspect --json {arguments}"));
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Embeds into `out.parquet`, and returns its rows and the summary.
    #[track_caller]
    pub fn embed(&self, arguments: &str) -> (Vec<Row>, String) {
        let said = self.succeed(&format!("embed {arguments} -o out.parquet"));
        (rows_of(&self.read("out.parquet")), said)
    }

    pub fn read(&self, name: &str) -> RecordBatch {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(self.path(name)).unwrap()).unwrap();
        let schema = builder.schema().clone();
        let batch = builder.with_batch_size(1 << 20).build().unwrap().next();
        batch.map_or_else(
            || RecordBatch::new_empty(schema.clone()),
            |batch| batch.unwrap().with_schema(schema.clone()).unwrap(),
        )
    }

    /// The rows of every part in an output folder.
    pub fn parts(&self, folder: &str) -> Vec<Row> {
        let parts = self.names(folder).into_iter().filter(|name| name.ends_with(".parquet"));
        parts.flat_map(|name| rows_of(&self.read(&format!("{folder}/{name}")))).collect()
    }
}

pub fn real_data(name: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    let path = std::env::var_os("LCEMBED_DATA").map_or_else(default, PathBuf::from).join(name);
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}; set LCEMBED_DATA", path.display()))
}
