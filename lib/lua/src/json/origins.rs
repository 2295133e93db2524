//! What JSON says and a Lua table cannot: list or object, nulls, and numbers that are no doubles.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::rc::Rc;

use mlua::Table;
use serde_json::Number;

/// From here on, doubles skip some integers.
const FIRST_INEXACT_INTEGER: f64 = (1u64 << 53) as f64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// Counted from 1.
    Index(usize),
    Name(String),
}

/// The JSON that a table was made from.
#[derive(Default)]
pub(super) struct Origin {
    pub(super) is_list: bool,
    /// In order, for a list.
    pub(super) nulls: Vec<Key>,
    /// The numbers that `plain_number` would not give back.
    pub(super) numbers: BTreeMap<Key, Number>,
}

#[derive(Default)]
pub(crate) struct Origins {
    /// Holding each table keeps its address from being used for another.
    tables: RefCell<HashMap<*const c_void, (Table, Rc<Origin>)>>,
    /// By their bits as a double, for when a script moves them. `None` if two share a double.
    large_integers: RefCell<HashMap<u64, Option<Number>>>,
}

impl Origins {
    pub(super) fn add_table(&self, table: &Table, origin: Origin) {
        self.tables.borrow_mut().insert(table.to_pointer(), (table.clone(), Rc::new(origin)));
    }

    pub(super) fn of(&self, table: &Table) -> Option<Rc<Origin>> {
        self.tables.borrow().get(&table.to_pointer()).map(|(_, origin)| origin.clone())
    }

    pub(super) fn add_number(&self, number: &Number) {
        let double = double(number);
        if number.is_f64() || double.abs() < FIRST_INEXACT_INTEGER {
            return;
        }
        let mut integers = self.large_integers.borrow_mut();
        let known = integers.entry(double.to_bits()).or_insert_with(|| Some(number.clone()));
        if known.as_ref() != Some(number) {
            *known = None;
        }
    }

    /// `original` is the number that was in the same place. `None` if the value is not finite.
    pub(super) fn number(&self, value: f64, original: Option<&Number>) -> Option<Number> {
        if let Some(original) = original.filter(|original| double(original) == value) {
            return Some(original.clone());
        }
        let moved = self.large_integers.borrow().get(&value.to_bits()).cloned().flatten();
        moved.or_else(|| plain_number(value))
    }
}

pub(super) fn double(number: &Number) -> f64 {
    number.as_f64().unwrap_or(f64::NAN)
}

/// A whole number is an integer, if one can hold it.
pub(super) fn plain_number(value: f64) -> Option<Number> {
    let integer = if value.fract() == 0.0 { Number::from_i128(value as i128) } else { None };
    integer.or_else(|| Number::from_f64(value))
}
