//! What `not` and `not --crash` in front of a command ask of it.

use crate::run::Exit;

#[derive(Default)]
pub struct Expectation {
    pub negations: usize,
    pub crash: bool,
}

impl Expectation {
    pub fn is_met(&self, exit: Exit) -> bool {
        let negated = self.negations % 2 == 1;
        match exit {
            Exit::Signal(_) => self.crash && negated,
            Exit::Code(_) if self.crash => !negated,
            Exit::Code(code) => (code == 0) != negated,
        }
    }
}
