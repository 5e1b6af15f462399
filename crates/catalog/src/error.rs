use std::{fmt, io};

pub(crate) use lcembed_common::text::{escaped, printable};
use lcembed_guard::{Refusal, cause};

/// Why reading stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input cannot be read as light curves.
    #[error("{}{}: {problem}", printable(file), place.as_ref().map(|place| format!(", {place}")).unwrap_or_default())]
    Input { file: String, place: Option<String>, kind: InputFault, problem: String },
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

/// What kind of thing is wrong with an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFault {
    /// The system or the server does not give its bytes.
    Unreadable(io::ErrorKind),
    /// It breaks the rules of its own format.
    Corrupt,
    /// It is a table, but its columns or cells are not those of light curves.
    Invalid,
    /// It is past a stated limit.
    OverLimit,
    /// It is within the limits, but needs more memory than the process may have.
    OutOfMemory,
    /// It changed while it was read.
    Changed,
    /// An observation would be dropped, and the options forbid that.
    Strict,
}

/// What is wrong inside a file, before the file's name is attached.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct Fault {
    place: Option<String>,
    cause: Cause,
    problem: String,
}

#[derive(Clone, Copy, Debug)]
enum Cause {
    Input(InputFault),
    /// The input is not to blame.
    TemporaryFile(io::ErrorKind),
    Cancelled,
}

pub(crate) type Parsed<T> = Result<T, Fault>;

impl Fault {
    pub fn of_kind(kind: InputFault, problem: impl Into<String>) -> Self {
        Self { place: None, cause: Cause::Input(kind), problem: problem.into() }
    }

    pub fn new(problem: impl Into<String>) -> Self {
        Self::of_kind(InputFault::Invalid, problem)
    }

    pub fn at(place: impl fmt::Display, problem: impl Into<String>) -> Self {
        Self::new(problem).placed(place)
    }

    pub fn corrupt(format: &str, cause: impl fmt::Display) -> Self {
        let problem = format!("this {format} file is truncated or corrupt ({cause}); copy or download it again");
        Self::of_kind(InputFault::Corrupt, problem)
    }

    pub fn over_limit(found: impl fmt::Display, what: &str, limit: usize, option: impl fmt::Display) -> Self {
        let problem = format!("found {found} {what}, and the limit is {limit}; raise it with {option}");
        Self::of_kind(InputFault::OverLimit, problem)
    }

    pub fn changed() -> Self {
        Self::of_kind(InputFault::Changed, "it changed while being read; run again once it is complete")
    }

    pub fn strict(reason: &str) -> Self {
        let problem = format!("an observation would be dropped ({reason}); correct it, or run without ‹strict›");
        Self::of_kind(InputFault::Strict, problem)
    }

    pub fn temporary_file(error: io::Error) -> Self {
        Self { place: None, cause: Cause::TemporaryFile(error.kind()), problem: error.to_string() }
    }

    pub fn cancelled() -> Self {
        Self { place: None, cause: Cause::Cancelled, problem: Error::Cancelled.to_string() }
    }

    /// Whether a server was given up on before it said if it has the file.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.cause, Cause::Cancelled) || self.io_kind() == Some(io::ErrorKind::TimedOut)
    }

    /// Why the bytes could not be had, if that is the fault.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Cause::Input(InputFault::Unreadable(kind)) = self.cause { Some(kind) } else { None }
    }

    pub fn placed(self, place: impl fmt::Display) -> Self {
        Self { place: Some(place.to_string()), ..self }
    }

    pub fn in_file(self, file: &str) -> Error {
        match self.cause {
            Cause::Input(kind) => {
                Error::Input { file: file.to_owned(), place: self.place, kind, problem: self.problem }
            }
            Cause::TemporaryFile(kind) => Error::Spill(io::Error::new(kind, self.problem)),
            Cause::Cancelled => Error::Cancelled,
        }
    }

    /// The fault that `error` or one of its causes carries.
    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        cause::<Self>(error).cloned().or_else(|| cause::<Refusal>(error).copied().map(Self::from))
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::OutOfMemory { .. } => InputFault::OutOfMemory,
            Refusal::TooDeep { .. } => InputFault::OverLimit,
        };
        Self::of_kind(kind, refusal.to_string())
    }
}

/// A fault can pass through a reader, and is then found again.
impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let unreadable = || Self::of_kind(InputFault::Unreadable(error.kind()), format!("cannot read it: {error}"));
        Self::within(&error).unwrap_or_else(unreadable)
    }
}

impl From<arrow_schema::ArrowError> for Fault {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error.to_string())
    }
}

/// [`escaped`] text in backticks.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", escaped(text))
}

/// Runs another crate's decoder. Its errors and panics mean corrupt bytes, unless they carry a fault of ours.
pub(crate) fn decode<T, E: Into<Box<dyn std::error::Error>>>(
    format: &str,
    decoder: impl FnOnce() -> Result<T, E>,
) -> Parsed<T> {
    lcembed_guard::decode(decoder)
        .map_err(|error| Fault::within(&*error).unwrap_or_else(|| Fault::corrupt(format, error)))
}
