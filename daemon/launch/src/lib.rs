//! Starts tool processes quickly, within limits, and confined when asked.
