use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fmt, io};

/// Why reading or writing stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input cannot be read as light curves.
    #[error("{file}{}: {problem}", place.as_ref().map(|place| format!(", {place}")).unwrap_or_default())]
    Input { file: String, place: Option<String>, problem: String },
    /// An output cannot be written.
    #[error("cannot write {}: {source}; {}", path.display(), advice(source))]
    Output { path: PathBuf, source: io::Error },
    /// The temporary files that group rows by object cannot be written or read.
    #[error("cannot use temporary files in {folder}: {0}; set TMPDIR to a folder with room", folder = std::env::temp_dir().display())]
    Spill(io::Error),
    /// The options make no sense together, or for this input.
    #[error("{0}")]
    Options(String),
    /// The cancel flag was raised.
    #[error("interrupted")]
    Cancelled,
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "free some space or choose another output"
        }
        io::ErrorKind::NotFound => "create its folder or choose another output",
        _ => "choose another output",
    }
}

impl Error {
    /// A failure to write `path`.
    pub fn output(path: &Path, source: io::Error) -> Self {
        Self::Output { path: path.to_owned(), source }
    }
}

/// What is wrong inside a file, before the file's name is attached.
#[derive(Debug)]
pub(crate) struct Fault {
    place: Option<String>,
    problem: String,
}

pub(crate) type Parsed<T> = Result<T, Fault>;

impl Fault {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { place: None, problem: problem.into() }
    }

    pub fn at(place: impl fmt::Display, problem: impl Into<String>) -> Self {
        Self { place: Some(place.to_string()), problem: problem.into() }
    }

    pub fn corrupt(format: &str, cause: impl fmt::Display) -> Self {
        Self::new(format!("this {format} file is truncated or corrupt ({cause}); copy or download it again"))
    }

    pub fn over_limit(found: impl fmt::Display, what: &str, limit: usize, option: &str) -> Self {
        Self::new(format!("found {found} {what}, and the limit is {limit}; raise it with {option}"))
    }

    pub fn strict(reason: &str) -> Self {
        Self::new(format!("an observation would be dropped ({reason}); correct it, or run without --strict"))
    }

    pub fn placed(self, place: impl fmt::Display) -> Self {
        Self { place: Some(place.to_string()), ..self }
    }

    pub fn in_file(self, file: &str) -> Error {
        Error::Input { file: file.to_owned(), place: self.place, problem: self.problem }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(format!("cannot read it: {error}"))
    }
}

impl From<arrow_schema::ArrowError> for Fault {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error.to_string())
    }
}

/// `text` in backticks, cut short and with control characters escaped, for a message.
pub(crate) fn quoted(text: &str) -> String {
    let mut shown = String::from("`");
    for character in text.chars().take(60) {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown + if text.chars().nth(60).is_some() { "...`" } else { "`" }
}

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Runs another crate's decoder. Some panic on corrupt bytes, which must reach the user as an error alone.
pub(crate) fn decode<T, E: fmt::Display>(format: &str, decoder: impl FnOnce() -> Result<T, E>) -> Parsed<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !DECODING.get() {
                report(panic);
            }
        }));
    });
    let outer = DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decoder));
    DECODING.set(outer);
    match outcome {
        Ok(result) => result.map_err(|error| Fault::corrupt(format, error)),
        Err(_) => Err(Fault::corrupt(format, "its contents contradict each other")),
    }
}
