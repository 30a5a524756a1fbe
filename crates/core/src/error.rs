//! Why a job was refused or stopped.

use std::any::Any;
use std::fmt::{self, Write};

use highwater_time::BoxError;

/// Why a pipeline was refused, or what stopped its job.
///
/// The message names the operator and includes the cause. [`find_cause`](Self::find_cause) finds the
/// original error by its type.
///
/// ```
/// use std::num::ParseIntError;
///
/// use highwater::{Pipeline, sources};
///
/// let pipeline = Pipeline::new();
/// let lines = pipeline.source(sources::iter(["7", "seven"]));
/// lines.try_map(|line| Ok(line.parse::<u8>()?)).id("parse").discard();
///
/// let error = pipeline.run().unwrap_err();
/// assert_eq!(error.operator(), Some(r#"try_map "parse""#));
/// assert!(error.find_cause::<ParseIntError>().is_some());
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub struct Error(Box<Details>);

struct Details {
    kind: Kind,
    operator: Option<String>,
    cause: BoxError,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    InvalidPipeline,
    Failure,
    Panic,
}

impl Error {
    fn new(kind: Kind, operator: Option<String>, cause: BoxError) -> Self {
        Self(Box::new(Details { kind, operator, cause }))
    }

    pub(crate) fn invalid(operator: Option<String>, problem: String) -> Self {
        Self::new(Kind::InvalidPipeline, operator, problem.into())
    }

    pub(crate) fn failure(operator: Option<String>, cause: BoxError) -> Self {
        Self::new(Kind::Failure, operator, cause)
    }

    pub(crate) fn panic(operator: Option<String>, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let mut text = text.unwrap_or("(no message)").to_owned();
        if text.contains("context of a Tokio") {
            text +=
                "; workers are outside any runtime, so enter yours with `map_async(..).in_runtime`";
        }
        Self::new(Kind::Panic, operator, text.into())
    }

    /// Whether the pipeline could not work, and was refused before it read anything.
    pub fn is_invalid_pipeline(&self) -> bool {
        self.0.kind == Kind::InvalidPipeline
    }

    /// Whether a closure, source or sink panicked.
    pub fn is_panic(&self) -> bool {
        self.0.kind == Kind::Panic
    }

    /// The operator at fault, as in `window "totals"`, or `map at src/main.rs:12` if it has no id.
    pub fn operator(&self) -> Option<&str> {
        self.0.operator.as_deref()
    }

    /// The first error of type `E` in the chain of causes, such as a sink's `std::io::Error`.
    pub fn find_cause<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let first: &(dyn std::error::Error + 'static) = &*self.0.cause;
        std::iter::successors(Some(first), |error| error.source()).find_map(|e| e.downcast_ref())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, operator, cause } = &*self.0;
        let text = match (operator, kind) {
            (Some(operator), Kind::Panic) => format!("{operator} panicked: {cause}"),
            (None, Kind::Panic) => format!("the job panicked: {cause}"),
            (Some(operator), _) => format!("{operator}: {cause}"),
            (None, _) => cause.to_string(),
        };
        write_printable(f, &text)
    }
}

// `main` returning an error and `unwrap` both show this form, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    // The cause itself is part of the message.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.source()
    }
}

/// An error, the place where it happened, and what to do about it.
#[derive(Debug)]
pub(crate) struct Located {
    pub place: String,
    pub cause: BoxError,
    pub advice: &'static str,
}

/// Puts `place` before the message of `cause`, which stays in the chain of causes.
pub fn located(place: impl fmt::Display, cause: BoxError) -> BoxError {
    let place = place.to_string();
    if cause.to_string().starts_with(&place) {
        return cause;
    }
    Box::new(Located { place, cause, advice: "" })
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{}", self.place, self.cause, self.advice)
    }
}

impl std::error::Error for Located {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.cause)
    }
}

/// Escapes control characters: messages quote users' data and end up in terminals and logs.
pub(crate) fn write_printable(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars().try_for_each(|c| {
        if c.is_control() { write!(f, "{}", c.escape_debug()) } else { f.write_char(c) }
    })
}
