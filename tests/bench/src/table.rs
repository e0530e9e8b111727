//! Timing, and the table of results.

use std::time::Instant;

use anyhow::Result;

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let begun = Instant::now();
    work()?;
    Ok(begun.elapsed().as_secs_f64())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The median of `count` measurements.
pub fn repeated(count: u8, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median((0..count).map(|_| measure()).collect::<Result<Vec<_>>>()?))
}

pub fn heading() {
    println!("{:<58} {:>9} {:>9} {:>8}", "case", "peer s", "mirctl s", "ratio");
}

/// Each pair is the peer's time and mirctl's. The ratio is the median of the pairs' own.
pub fn row(case: &str, pairs: &[(f64, f64)]) {
    let of = |part: fn(&(f64, f64)) -> f64| median(pairs.iter().map(part));
    let (peer, ours, ratio) = (of(|pair| pair.0), of(|pair| pair.1), of(|pair| pair.0 / pair.1));
    println!("{case:<58} {peer:>9.4} {ours:>9.4} {ratio:>7.2}x");
}

pub fn note(text: &str) {
    println!("    {text}");
}
