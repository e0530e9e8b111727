//! Symbols as a developer writes them.

use bstr::ByteSlice;
use cpp_demangle::{DemangleOptions, Symbol};

/// The qualified name, with no parameters.
pub fn plain(symbol: &[u8]) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // Without the prefix, `f` would be taken for `float`.
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with(b"_Z"));
    let name = parsed.and_then(|it| it.demangle_with_options(&options).ok());
    name.map_or_else(
        || symbol.to_str_lossy().into(),
        |name| name.replace("(anonymous namespace)::", ""),
    )
}

/// Whether `wanted` is the symbol itself, or the end of its qualified name, as in `Class::method`.
pub fn matches(symbol: &[u8], wanted: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    // Demangling is slow. Mangling keeps each word, except in template arguments and operators.
    let scoped = without_template_arguments(wanted);
    let words = scoped.split(|it| !is_in_word(it)).take_while(|word| *word != "operator");
    if symbol == wanted.as_bytes()
        || words
            .filter(|word| !["", "std"].contains(word))
            .last()
            .is_some_and(|word| !symbol.contains_str(word))
    {
        return symbol == wanted.as_bytes();
    }
    let name = plain(symbol);
    // A compiler's copies of a function, such as its cold part, have a suffix.
    let name = name.split(" [clone").next().and_then(|it| it.split('.').next()).unwrap_or_default();
    [name, &without_template_arguments(name)].iter().any(|name| {
        name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
    })
}

fn without_template_arguments(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |character: &char| {
        depth += i32::from(*character == '<') - i32::from(*character == '>');
        depth == 0 && *character != '>'
    };
    name.chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_name_matches_from_any_scope_on() {
        let method = b"_ZNK4llvm11SIInstrInfo7isLegalIiEEbi";
        for wanted in ["isLegal", "SIInstrInfo::isLegal", "llvm::SIInstrInfo::isLegal<int>"] {
            assert!(matches(method, wanted), "{wanted}");
        }
        for wanted in ["Legal", "SIInstrInfo", "InstrInfo::isLegal"] {
            assert!(!matches(method, wanted), "{wanted}");
        }
        assert!(matches(b"_ZNK4llvm8RegistercvbEv", "Register::operator bool"));
        assert!(matches(b"_ZN12_GLOBAL__N_14Pass3runEv.cold", "Pass::run"));
        assert!(matches(b"fold.part.0", "fold") && matches(b"f", "f"));
    }
}
