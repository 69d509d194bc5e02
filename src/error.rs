//! The crate's one error type. Every message is a single line that names its cause.

use std::fmt::Display;
use std::path::Path;

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option is missing, out of range, or does not go with another.
    #[error("{0}")]
    Usage(String),
    /// The data are malformed, or cannot give a result.
    #[error("{0}")]
    Input(String),
    /// The operating system could not read or write a file.
    #[error("{0}")]
    File(String),
    /// The job does not fit the computer's memory.
    #[error("{0}")]
    Memory(String),
    /// The job does not fit the GPU's memory.
    #[error("{0}")]
    DeviceMemory(String),
    /// The GPU could not be opened, or failed.
    #[error("{0}")]
    Device(String),
}

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Wraps another library's complaint about the data.
    pub(crate) fn input(cause: impl Display) -> Self {
        let text = cause.to_string();
        Self::Input(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Puts the name of the file at fault before the message.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        let (Self::Usage(message)
        | Self::Input(message)
        | Self::File(message)
        | Self::Memory(message)
        | Self::DeviceMemory(message)
        | Self::Device(message)) = &mut self;
        *message = format!("{}: {message}", path.display());
        self
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        match cause.kind() {
            std::io::ErrorKind::UnexpectedEof => Self::Input("the file is cut off".into()),
            std::io::ErrorKind::InvalidData => Self::input(cause),
            _ => Self::File(cause.to_string()),
        }
    }
}

/// Returns an error of the named kind, with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::$kind(format!($($message)+)))
    };
}

/// Fails as [`fail!`] does unless the condition holds. A comparison with NaN therefore fails.
macro_rules! ensure {
    ($condition:expr, $($failure:tt)+) => {
        match $condition {
            true => {}
            false => $crate::error::fail!($($failure)+),
        }
    };
}

pub(crate) use {ensure, fail};
