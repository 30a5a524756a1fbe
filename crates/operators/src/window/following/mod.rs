//! Operators on the results of windows.

mod across_keys;
mod gaps;
mod updates;
