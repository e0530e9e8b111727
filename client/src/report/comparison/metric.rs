//! How each metric is named, and which of two changes matters more.

use mirctl_proto::{Figure, Metric};

/// Most important first. The first that differs decides whether a function got worse.
const IMPORTANCE: [Metric; 10] = [
    Metric::Occupancy,
    Metric::Spills,
    Metric::Reloads,
    Metric::ScratchBytes,
    Metric::StackBytes,
    Metric::Instructions,
    Metric::Vgprs,
    Metric::Agprs,
    Metric::Sgprs,
    Metric::CodeBytes,
];

/// How much worse each metric got, most important first. The greater of two is the worse.
pub type Harm = [i128; IMPORTANCE.len()];

pub fn label(metric: Metric) -> &'static str {
    match metric {
        Metric::Instructions => "instructions",
        Metric::Spills => "spills",
        Metric::Reloads => "reloads",
        Metric::StackBytes => "stack bytes",
        Metric::Vgprs => "VGPRs",
        Metric::Agprs => "AGPRs",
        Metric::Sgprs => "SGPRs",
        Metric::ScratchBytes => "scratch bytes",
        Metric::Occupancy => "occupancy",
        Metric::CodeBytes => "code bytes",
    }
}

pub fn growth(figure: &Figure) -> i128 {
    i128::from(figure.new) - i128::from(figure.base)
}

/// Negative for a gain.
pub fn worsening(figure: &Figure) -> i128 {
    if figure.metric() == Metric::Occupancy { -growth(figure) } else { growth(figure) }
}

fn find(figures: &[Figure], metric: Metric) -> Option<&Figure> {
    figures.iter().find(|figure| figure.metric() == metric)
}

pub fn harm(figures: &[Figure]) -> Harm {
    IMPORTANCE.map(|metric| find(figures, metric).map_or(0, worsening))
}

/// The figures that differ, most important first: `spills 0 -> 2, instructions 40 -> 45`.
pub fn differences(figures: &[Figure]) -> String {
    let known = IMPORTANCE.into_iter().filter_map(|metric| find(figures, metric));
    let changed = known.filter(|figure| figure.base != figure.new);
    let described = changed.map(|it| format!("{} {} -> {}", label(it.metric()), it.base, it.new));
    described.collect::<Vec<_>>().join(", ")
}
