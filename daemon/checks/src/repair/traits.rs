//! Reads from a command what a prefix could be named after: its processor, features and the like.

/// What lit and FileCheck read as something else at the end of a prefix.
const RESERVED: &[&str] = &[
    "COM",
    "COUNT",
    "DAG",
    "DEFINE",
    "EMPTY",
    "END",
    "LABEL",
    "NEXT",
    "NOT",
    "REDEFINE",
    "REQUIRES",
    "SAME",
    "UNSUPPORTED",
    "XFAIL",
];

/// The parts of a triple that say nothing.
const VENDORS: &[&str] = &["amd", "apple", "none", "pc", "unknown"];

/// What a trait is about, the most telling first.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Architecture,
    /// A family of processors, such as gfx10.
    Generation,
    Processor,
    Feature,
    Selector,
    System,
    Other,
}

/// One thing that a command asks for.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Trait {
    pub kind: Kind,
    /// What it is called where no other test has a word for it. In parentheses if it is nothing.
    name: String,
}

impl Trait {
    /// Its own name as part of a prefix, if that can be one.
    pub fn word(&self) -> Option<String> {
        spelt(&self.name).filter(|_| !self.name.starts_with('('))
    }
}

/// The traits of a command, the most telling first.
pub fn of_command(command: &str) -> Vec<Trait> {
    let (mut found, mut selector) = (Vec::new(), "SDAG");
    for (name, value) in options(command) {
        match (name, value) {
            ("global-isel" | "fast-isel", "0" | "false") => {}
            ("global-isel", _) => selector = "GISEL",
            ("fast-isel", _) => selector = "FASTISEL",
            ("mcpu", cpu) => found.extend(processor(cpu)),
            ("mtriple" | "triple" | "march", triple) => {
                let mut parts = triple.split('-');
                found.extend(architecture(parts.next().unwrap_or_default()));
                let systems = parts.filter(|part| !part.is_empty() && !VENDORS.contains(part));
                found.extend(systems.map(|part| (Kind::System, part.to_owned())));
            }
            ("mattr", features) => found.extend(features.split(',').map(|feature| {
                let disabled = feature.strip_prefix('-').map(|name| format!("no{name}"));
                (Kind::Feature, disabled.unwrap_or(feature.trim_start_matches('+').to_owned()))
            })),
            (_, "" | "1" | "true") => found.push((Kind::Other, name.to_owned())),
            (_, "0" | "false") => found.push((Kind::Other, format!("no-{name}"))),
            (_, value) if value.starts_with(char::is_alphabetic) => {
                found.push((Kind::Other, value.to_owned()))
            }
            _ => found.push((Kind::Other, format!("{name}{value}"))),
        }
    }
    // Tests have a word for the default processor too, such as AMDGPU's `SI`.
    if let Some((_, name)) = found.iter().find(|(kind, _)| *kind == Kind::Architecture)
        && found.iter().all(|(kind, _)| *kind != Kind::Processor)
    {
        found.push((Kind::Processor, format!("(default of {name})")));
    }
    found.push((Kind::Selector, selector.to_owned()));
    found.sort_by_key(|(kind, _)| *kind);
    found.into_iter().map(|(kind, name)| Trait { kind, name }).collect()
}

/// Each option of a command, without its dashes, and its value or an empty one.
fn options(command: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = command.split_whitespace().peekable();
    std::iter::from_fn(move || {
        let option = words.find(|word| word.starts_with('-'))?.trim_start_matches('-');
        let is_value =
            |next: &&str| next.starts_with(|first: char| first.is_alphanumeric() || first == '+');
        let separate = || (option, words.next_if(is_value).unwrap_or(""));
        let (name, value) = option.split_once('=').unwrap_or_else(separate);
        Some((name, value.trim_matches(['"', '\''])))
    })
}

/// A processor, after its generation if it has one: gfx1010 belongs to gfx10, and gfx90a to gfx9.
fn processor(name: &str) -> Vec<(Kind, String)> {
    let generation = name.get(..name.len().saturating_sub(2));
    let generation = generation.filter(|part| part.len() > 3 && part.starts_with("gfx"));
    let generation = generation.filter(|_| !name.contains('-'));
    let generation = generation.map(|name| (Kind::Generation, name.to_owned()));
    generation.into_iter().chain([(Kind::Processor, name.to_owned())]).collect()
}

fn architecture(name: &str) -> Vec<(Kind, String)> {
    let name = match (name, name.strip_prefix("amdgpu")) {
        (_, Some(version)) if version.contains('.') => {
            return processor(&format!("gfx{}", version.replace('.', "")));
        }
        ("x86_64", _) => "X64".to_owned(),
        ("i386" | "i486" | "i586" | "i686", _) => "X86".to_owned(),
        _ => name.replace("riscv", "RV"),
    };
    vec![(Kind::Architecture, name)]
}

/// A name as part of a prefix, if it can be one.
pub fn spelt(name: &str) -> Option<String> {
    const LONGEST: usize = 32;
    let name = name.replace('.', "").to_ascii_uppercase();
    let words: Vec<_> = name
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let is_plain = !words.iter().any(|word| RESERVED.contains(word) || word.ends_with("RUN"));
    let name = words.join("-");
    (is_plain && name.len() <= LONGEST && name.starts_with(char::is_alphabetic)).then_some(name)
}
