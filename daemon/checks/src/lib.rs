//! Turns a test's text and its tools' output into new check lines.
