//! Which item of one list is which item of another.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

/// For each item of `ours`, the index of its counterpart in `theirs`.
///
/// Equal items pair first, then items of the same name, and then whatever is left in the same place
/// between those. So an inserted item does not make all the later ones differ.
pub(super) fn align(ours: &[Value], theirs: &[Value]) -> Vec<Option<usize>> {
    let mut pairs = vec![None; ours.len()];
    let mut taken = vec![false; theirs.len()];
    let identities: [fn(&Value) -> Option<&Value>; 2] =
        [|item| Some(item), |item| item.get("name")];
    for identity in identities {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (index, item) in theirs.iter().enumerate().filter(|(index, _)| !taken[*index]) {
            free.entry(identity(item)).or_default().push_back(index);
        }
        free.remove(&None);
        for (pair, item) in pairs.iter_mut().zip(ours).filter(|(pair, _)| pair.is_none()) {
            *pair = free.get_mut(&identity(item)).and_then(VecDeque::pop_front);
            if let Some(index) = *pair {
                taken[index] = true;
            }
        }
    }
    let mut next = 0;
    for pair in &mut pairs {
        if pair.is_none() && taken.get(next) == Some(&false) {
            *pair = Some(next);
            taken[next] = true;
        }
        next = pair.map_or(next, |index| index + 1);
    }
    pairs
}

/// Each item's counterpart in what may be a list.
pub(super) fn counterparts<'a>(
    ours: &[Value],
    theirs: Option<&'a Value>,
) -> Vec<Option<&'a Value>> {
    let theirs = theirs.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    align(ours, theirs).into_iter().map(|index| Some(&theirs[index?])).collect()
}
