//! Changes in how often opcodes occur, for `--stat` and `compare`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use mirctl_proto::OpcodeCount;

/// How many opcodes are shown for a whole report, and for one function.
pub const IN_HEADLINE: usize = 8;
pub const FOR_EACH_FUNCTION: usize = 5;

/// The opcodes whose count moved most, as `+4 movq, -2 leaq`, from pairs of added and removed ones.
/// `None` if no count moved.
pub fn most_changed<'a>(
    changes: impl IntoIterator<Item = [&'a [OpcodeCount]; 2]>,
    most: usize,
) -> Option<String> {
    let mut net = HashMap::<&str, i64>::new();
    for (counts, sign) in changes.into_iter().flat_map(|sides| sides.into_iter().zip([1, -1])) {
        for entry in counts {
            *net.entry(&entry.opcode).or_default() += sign * i64::from(entry.count);
        }
    }
    let mut net: Vec<_> = net.into_iter().filter(|(_, count)| *count != 0).collect();
    net.sort_by_key(|&(opcode, count)| (Reverse(count.abs()), opcode));
    let more = (net.len() > most).then(|| "...".to_owned());
    let shown = net.iter().take(most).map(|(opcode, count)| format!("{count:+} {opcode}"));
    (!net.is_empty()).then(|| shown.chain(more).collect::<Vec<_>>().join(", "))
}

/// The counts as JSON has them.
pub fn by_opcode(counts: &[OpcodeCount]) -> BTreeMap<&str, u32> {
    counts.iter().map(|entry| (entry.opcode.as_str(), entry.count)).collect()
}
