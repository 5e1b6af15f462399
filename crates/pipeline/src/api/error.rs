use std::{fmt, io};

use lcembed_common::options::spelled;

use crate::{Fault, Summary};

/// Why a call failed. Its text names the file, the place, the cause and the fix.
pub struct Error(Box<Fault>);

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is unknown or has a bad value, or it does not suit the others, the input or the output.
    Options,
    /// An input cannot be read as light curves, or the table to join is at fault.
    Input,
    /// The system refused to read or write an output, a table of embeddings, the weights or a temporary file.
    Io(io::ErrorKind),
    /// The published weights are not in the cache, and could not be downloaded.
    Download,
    /// The weights or a classifier are damaged or of another kind, or the device cannot be used.
    Model,
    /// A table of embeddings is damaged or unfinished, or lacks what the call needs.
    Table,
    /// A folder or a query was made in another way, so its numbers cannot be mixed or compared with these.
    OtherRecipe,
    /// The table has no object with the id that was asked for.
    NoObject,
    /// Some parts of a folder could not be written. The others were: see [`Error::summary`].
    Incomplete,
    /// [`Control::cancel`](crate::Control::cancel) was called.
    Cancelled,
    /// Threads could not be started, or the model failed while it ran.
    Runtime,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// What the job did, if the kind is [`ErrorKind::Incomplete`].
    pub fn summary(&self) -> Option<&Summary> {
        if let Fault::Incomplete(summary) = &*self.0 { Some(summary) } else { None }
    }
}

/// Lets `?` pass on the errors of [`lcembed`] too.
impl<T: Into<Fault>> From<T> for Error {
    fn from(fault: T) -> Self {
        Self(Box::new(fault.into()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spelled(&self.0.to_string()))
    }
}

/// The same text, so that an error returned from `main` is readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
