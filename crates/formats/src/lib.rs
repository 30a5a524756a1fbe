//! Rows, codecs and time parsing for highwater.
