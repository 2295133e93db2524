//! The fleet as a grid of bindings by clusters, versioned so that a reader can ask for what has changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::object::ObjectKey;
use towline_explain::overview::{Member, Placement, State, copies};
use towline_plan::model::{self, Fleet};

/// Past this many, deletions are forgotten, and a reader who missed them starts again.
const MAX_DELETIONS: usize = 4096;
const MAX_COLUMNS: usize = 100_000;

/// How one watch is doing, worst first.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "state", content = "message")]
pub enum WatchState {
    Lost(String),
    #[default]
    Loading,
    Forbidden(String),
    Live,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStates {
    /// The namespace whose bindings are watched. Empty for all.
    pub namespace: String,
    pub clusters: WatchState,
    pub bindings: WatchState,
    pub cluster_bindings: WatchState,
    /// Why the API server does not answer, which a watch can take minutes to notice.
    pub silent: Option<String>,
    /// No replica of the hub runs, so every status is as it was left.
    pub hub_stopped: bool,
    /// The user may not list the Leases that tell whether one does.
    pub hub_unseen: bool,
}

/// One binding.
#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub placement: Placement,
    /// The binding's resource version. It changes with any detail.
    pub version: String,
    /// Runs of columns whose copies are in one state: the first, how many, and the state.
    pub cells: Vec<(usize, usize, State)>,
}

/// One cluster.
#[derive(Debug, PartialEq, Serialize)]
pub struct Column {
    #[serde(flatten)]
    pub member: Member,
    #[serde(skip)]
    scheduling: Option<model::Member>,
}

/// By name, each value with the version of its last change. A value of `None` was deleted.
struct Table<T>(BTreeMap<String, (u64, Option<Arc<T>>)>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: PartialEq> Table<T> {
    fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().filter_map(|(_, value)| value.as_deref())
    }

    /// Returns whether the value changed.
    fn set(&mut self, name: String, value: Option<T>, version: u64) -> bool {
        let changed = self.0.get(&name).and_then(|(_, old)| old.as_deref()) != value.as_ref();
        if changed {
            self.0.insert(name, (version, value.map(Arc::new)));
        }
        changed
    }

    /// Version 0 asks for everything, and so needs no deletions.
    fn since(&self, version: u64) -> BTreeMap<String, Option<Arc<T>>> {
        (self.0.iter())
            .filter(|(_, (changed, value))| *changed > version && (version > 0 || value.is_some()))
            .map(|(name, (_, value))| (name.clone(), value.clone()))
            .collect()
    }

    fn forget_deletions(&mut self) {
        self.0.retain(|_, (_, value)| value.is_some());
    }
}

#[derive(Default)]
pub struct FleetState {
    /// Goes up with every change.
    pub version: u64,
    pub sources: WatchStates,
    clusters: Table<Column>,
    rows: Table<Row>,
    /// The clusters' names that cells refer to. A name never changes its index.
    columns: Vec<String>,
    column_indexes: HashMap<String, usize>,
    deletions: usize,
    /// No deletion before this version is remembered.
    oldest_version: u64,
}

/// What has changed. A `None` was deleted.
#[derive(Serialize)]
pub struct Changes {
    pub version: u64,
    /// This is the whole state, so the reader must drop whatever else it has.
    pub whole: bool,
    pub sources: WatchStates,
    pub columns: Vec<String>,
    pub clusters: BTreeMap<String, Option<Arc<Column>>>,
    pub rows: BTreeMap<String, Option<Arc<Row>>>,
}

impl FleetState {
    /// The changes after a version. Version 0, or one that is not remembered, gets everything.
    pub fn since(&self, version: u64) -> Changes {
        let is_remembered = (self.oldest_version..=self.version).contains(&version);
        let version = if is_remembered { version } else { 0 };
        Changes {
            version: self.version,
            whole: version == 0,
            sources: self.sources.clone(),
            columns: self.columns.clone(),
            clusters: self.clusters.since(version),
            rows: self.rows.since(version),
        }
    }

    /// The clusters as the planner takes them. `None` unless the Clusters are being watched.
    pub fn fleet(&self) -> Option<Arc<Fleet>> {
        let member =
            |column: &Column| Some((column.member.name.clone(), column.scheduling.clone()?));
        let members = self.clusters.values().filter_map(member);
        (self.sources.clusters == WatchState::Live).then(|| Arc::new(members.collect()))
    }

    /// The templates whose copy on this cluster is not Ready, worst first.
    pub fn not_ready_on(&self, cluster: &str) -> Vec<ObjectKey> {
        let Some(column) = self.column_indexes.get(cluster) else { return Vec::new() };
        let mut not_ready = Vec::new();
        for row in self.rows.values() {
            for &(first, count, state) in &row.cells {
                if state != State::Ready && (first..first + count).contains(column) {
                    not_ready.push((state, row.placement.template.key()));
                }
            }
        }
        not_ready.sort();
        not_ready.into_iter().map(|(_, key)| key).collect()
    }

    /// `None` deletes it.
    pub(super) fn set_cluster(&mut self, name: String, cluster: Option<Cluster>) {
        let column = cluster.as_ref().map(|cluster| Column {
            member: Member::of(cluster),
            scheduling: model::Member::of(cluster),
        });
        if self.clusters.set(name, column, self.version + 1) {
            self.deletions += usize::from(cluster.is_none());
            self.next_version();
        }
    }

    /// `None` deletes it.
    pub(super) fn set_binding(&mut self, name: String, binding: Option<Binding>) {
        let row = binding.as_ref().map(|binding| self.row(binding));
        if self.rows.set(name, row, self.version + 1) {
            self.deletions += usize::from(binding.is_none());
            self.next_version();
        }
    }

    fn next_version(&mut self) {
        self.version += 1;
        if self.deletions > MAX_DELETIONS {
            self.rows.forget_deletions();
            self.clusters.forget_deletions();
            self.deletions = 0;
            self.oldest_version = self.version;
        }
    }

    fn row(&mut self, binding: &Binding) -> Row {
        let mut cells: Vec<(usize, usize, State)> = Vec::new();
        for (cluster, copy) in copies(binding) {
            let Some(index) = self.column_index(cluster) else { continue };
            match cells.last_mut() {
                Some((first, count, state)) if *first + *count == index && *state == copy.state => {
                    *count += 1
                }
                _ => cells.push((index, 1, copy.state)),
            }
        }
        let version = binding.metadata.resource_version.clone().unwrap_or_default();
        Row { placement: Placement::of(binding), version, cells }
    }

    /// Gives a new name the next index, unless there are too many.
    fn column_index(&mut self, cluster: &str) -> Option<usize> {
        if !self.column_indexes.contains_key(cluster) && self.columns.len() < MAX_COLUMNS {
            self.column_indexes.insert(cluster.into(), self.columns.len());
            self.columns.push(cluster.into());
        }
        self.column_indexes.get(cluster).copied()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn put(state: &mut FleetState, name: &str, clusters: Option<&[&str]>) {
        let binding = clusters.map(|clusters| {
            let clusters: Vec<_> = clusters.iter().map(|name| json!({"name": name})).collect();
            let spec = json!({"resource": {"apiVersion": "v1", "kind": "ConfigMap", "name": name}, "clusters": clusters});
            serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()
        });
        state.set_binding(name.into(), binding);
    }

    fn rows(changes: &Changes) -> (bool, Vec<(&str, bool)>) {
        (
            changes.whole,
            changes.rows.iter().map(|(name, row)| (name.as_str(), row.is_some())).collect(),
        )
    }

    #[test]
    fn a_reader_gets_what_changed_or_else_everything() {
        let mut state = FleetState::default();
        put(&mut state, "kept", Some(&["a", "b", "c"]));
        put(&mut state, "gone", Some(&["a", "c"]));
        let cells = |name: &str| state.since(0).rows[name].as_ref().unwrap().cells.len();
        assert_eq!((cells("kept"), cells("gone")), (1, 2));
        assert_eq!(state.not_ready_on("b").len(), 1);

        let seen = state.version;
        put(&mut state, "kept", Some(&["a", "b", "c"]));
        put(&mut state, "gone", None);
        assert_eq!(rows(&state.since(seen)), (false, vec![("gone", false)]));
        for name in (0..MAX_DELETIONS).map(|count| count.to_string()) {
            put(&mut state, &name, Some(&[]));
            put(&mut state, &name, None);
        }
        for version in [0, seen, u64::MAX] {
            assert_eq!(rows(&state.since(version)), (true, vec![("kept", true)]));
        }
    }
}
