//! One step of an RFC 6902 patch, with the negative list indexes that Karmada accepts.

use serde_json::Value;
use towline_api::overrides::Operator;

/// An error quotes no value, since it may be a Secret's.
pub fn patch(
    document: &mut Value,
    pointer: &str,
    operator: Operator,
    value: Value,
) -> Result<(), &'static str> {
    const MISSING: &str = "there is nothing at this path";
    if pointer.is_empty() && operator == Operator::Remove {
        return Err("the whole document cannot be removed");
    }
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err("a path must begin with /");
    }
    let steps = towline_diff::pointer::parse(pointer);
    let Some((last, parents)) = steps.split_last() else {
        *document = value;
        return Ok(());
    };
    let parent = parents.iter().try_fold(document, |node, step| match node {
        Value::Array(items) => index(step, items.len()).map(|index| &mut items[index]),
        node => node.get_mut(step),
    });
    match (parent.ok_or("the path's parent does not exist")?, operator) {
        (Value::Object(fields), Operator::Add) => drop(fields.insert(last.clone(), value)),
        (Value::Object(fields), Operator::Remove) => drop(fields.remove(last).ok_or(MISSING)?),
        (Value::Object(fields), Operator::Replace) => *fields.get_mut(last).ok_or(MISSING)? = value,
        (Value::Array(items), Operator::Add) if last == "-" => items.push(value),
        (Value::Array(items), Operator::Add) => {
            items.insert(index(last, items.len() + 1).ok_or("the list has no such index")?, value)
        }
        (Value::Array(items), _) => {
            let index = index(last, items.len()).ok_or(MISSING)?;
            items.splice(index..=index, (operator == Operator::Replace).then_some(value));
        }
        _ => return Err("the path's parent is neither an object nor a list"),
    }
    Ok(())
}

/// What one step of a path leads to.
pub(super) fn child<'a>(node: &'a Value, step: &str) -> Option<&'a Value> {
    match node {
        Value::Array(items) => items.get(index(step, items.len())?),
        node => node.get(step),
    }
}

fn index(step: &str, length: usize) -> Option<usize> {
    match step.parse::<isize>().ok()? {
        back @ ..0 => length.checked_add_signed(back),
        index => Some(index as usize).filter(|index| *index < length),
    }
}
