//! Finds the cycles among a crate's imports.
//!
//! Each import is counted at the level where its two ends part: between two children of one module, each with all its
//! descendants, or between that module's own file and a child. Any cycle between files is also a cycle at one such level.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::resolve;
use crate::tree::{ModuleId, Tree};

/// Modules that can all reach each other by imports.
pub(crate) struct Cycle {
    pub(crate) modules: Vec<String>,
    pub(crate) edges: Vec<Edge>,
}

pub(crate) struct Edge {
    pub(crate) from: String,
    pub(crate) to: String,
    /// The lines of source that make this edge.
    pub(crate) places: Vec<String>,
}

/// The edges of one level, each with its places.
type Graph = BTreeMap<(ModuleId, ModuleId), Vec<String>>;

pub(crate) fn find(tree: &Tree) -> Vec<Cycle> {
    let name = |id: &ModuleId| tree.modules[*id].name.clone();
    let mut cycles = Vec::new();
    for graph in levels(tree).values() {
        for members in strongly_connected(graph) {
            let edges = graph
                .iter()
                .filter(|((from, to), _)| members.contains(from) && members.contains(to))
                .map(|((from, to), places)| Edge {
                    from: name(from),
                    to: name(to),
                    places: places.clone(),
                });
            cycles.push(Cycle {
                modules: members.iter().map(name).collect(),
                edges: edges.collect(),
            });
        }
    }
    cycles
}

/// For each module, the graph of its own file and its children.
fn levels(tree: &Tree) -> BTreeMap<ModuleId, Graph> {
    let mut levels = BTreeMap::<ModuleId, Graph>::new();
    for import in resolve::imports(tree) {
        let from = tree.files_down_to(import.from);
        let to = tree.files_down_to(import.to);
        if from == to {
            continue;
        }
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let level = from[shared - 1];
        let edge = (*from.get(shared).unwrap_or(&level), *to.get(shared).unwrap_or(&level));

        let written = import.path.segments.join("::");
        let place = format!(
            "{}:{}: {} (in {})",
            tree.modules[import.from].file.display(),
            import.path.line,
            written.trim_end_matches("::self"),
            tree.modules[import.to].file.display(),
        );
        levels.entry(level).or_default().entry(edge).or_default().push(place);
    }
    levels
}

/// The groups of two or more modules in which each reaches every other.
fn strongly_connected(graph: &Graph) -> BTreeSet<BTreeSet<ModuleId>> {
    let mut groups = BTreeSet::new();
    for (start, _) in graph.keys() {
        let mut group = reachable(graph, *start);
        group.retain(|other| reachable(graph, *other).contains(start));
        if !group.is_empty() {
            groups.insert(group);
        }
    }
    groups
}

/// The modules that one or more edges lead to from `start`.
fn reachable(graph: &Graph, start: ModuleId) -> BTreeSet<ModuleId> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        for (from, to) in graph.keys() {
            if *from == module && reached.insert(*to) {
                pending.push(*to);
            }
        }
    }
    reached
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "a cycle among {}", self.modules.join(", "))?;
        for edge in &self.edges {
            writeln!(f, "  {} -> {}", edge.from, edge.to)?;
            for place in &edge.places {
                writeln!(f, "      {place}")?;
            }
        }
        Ok(())
    }
}
