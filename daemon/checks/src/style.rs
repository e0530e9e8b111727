//! How generated checks look, which tells them from checks that a person wrote.

use bstr::ByteSlice;

use crate::directive::{Directive, Kind};
use crate::output::mir::REGISTER_CAPTURE;

/// The way in which a generator formats its checks.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckStyle {
    /// Each function has a label, and its patterns are padded to line up.
    Padded,
    /// Each function has a label, and its patterns follow one space.
    Mir,
    /// There are no labels, and nothing else that people would write differently.
    Plain,
}

impl CheckStyle {
    /// Whether the generator could have written a check in a function's body.
    pub fn allows(self, check: &Directive) -> bool {
        match check.kind {
            Kind::Not | Kind::Dag => false,
            Kind::Plain | Kind::Next if self == Self::Padded => check.padding() > 1,
            _ => true,
        }
    }

    /// Whether a check has a form that the generator writes often, and people seldom.
    pub fn is_typical(self, check: &Directive) -> bool {
        match (self, check.kind) {
            (Self::Plain, _) | (Self::Mir, Kind::Next) => true,
            (Self::Mir, Kind::Plain) => check.pattern().contains_str(REGISTER_CAPTURE),
            (Self::Padded, Kind::Next) => check.padding() > 1,
            (Self::Padded, Kind::Plain) => check.padding() > 3,
            _ => false,
        }
    }
}
