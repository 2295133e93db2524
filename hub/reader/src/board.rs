//! The fleet as it is now, in a form that can say what has changed since any moment.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_plan::fleet::Fleet;
use towline_plan::view::overview::{Member, Placement, State, copies};

/// Past this many, deletions are forgotten, and a reader who missed them starts again.
const MAX_DELETIONS: usize = 4096;
const MAX_COLUMNS: usize = 100_000;

/// How one watch is doing, worst first.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "state", content = "message")]
pub enum Source {
    Lost(String),
    #[default]
    Loading,
    Forbidden(String),
    Live,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sources {
    /// The one whose bindings are watched. Empty for all.
    pub namespace: String,
    pub clusters: Source,
    pub bindings: Source,
    pub cluster_bindings: Source,
    /// Why the API server does not answer, which a watch can take minutes to notice.
    pub silent: Option<String>,
    /// No replica of the hub runs, so every status is as it was left.
    pub hub_stopped: bool,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub placement: Placement,
    /// The binding's resource version. It changes with any detail.
    pub version: String,
    /// Runs of columns whose copies are in one state: the first, how many, and the state.
    pub cells: Vec<(usize, usize, State)>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Column {
    #[serde(flatten)]
    pub member: Member,
    #[serde(skip)]
    pub(crate) scheduling: Option<towline_plan::fleet::Member>,
}

/// By name: each value with the board's version at its last change. `None` was deleted.
pub(crate) type Table<T> = BTreeMap<String, (u64, Option<Arc<T>>)>;

#[derive(Default)]
pub struct Board {
    pub version: u64,
    pub sources: Sources,
    pub(crate) clusters: Table<Column>,
    pub(crate) rows: Table<Row>,
    /// The names that cells refer to. They keep their places.
    columns: Vec<String>,
    places: HashMap<String, usize>,
    deletions: usize,
    /// No deletion before this version is remembered.
    floor: u64,
}

/// What has changed. A `None` was deleted.
#[derive(Serialize)]
pub struct Delta {
    pub version: u64,
    /// This is all there is, and whatever the reader has besides is gone.
    pub whole: bool,
    pub sources: Sources,
    pub columns: Vec<String>,
    pub clusters: BTreeMap<String, Option<Arc<Column>>>,
    pub rows: BTreeMap<String, Option<Arc<Row>>>,
}

impl Board {
    /// Version 0 asks for everything.
    pub fn since(&self, version: u64) -> Delta {
        fn after<T>(table: &Table<T>, version: u64) -> BTreeMap<String, Option<Arc<T>>> {
            let changed = table
                .iter()
                .filter(|(_, (at, value))| *at > version && (version > 0 || value.is_some()));
            changed.map(|(name, (_, value))| (name.clone(), value.clone())).collect()
        }
        let version = if (self.floor..=self.version).contains(&version) { version } else { 0 };
        Delta {
            version: self.version,
            whole: version == 0,
            sources: self.sources.clone(),
            columns: self.columns.clone(),
            clusters: after(&self.clusters, version),
            rows: after(&self.rows, version),
        }
    }

    /// `None` unless the Clusters are being watched.
    pub fn fleet(&self) -> Option<Arc<Fleet>> {
        let members = self.clusters.iter().filter_map(|(name, (_, column))| {
            Some((name.clone(), column.as_ref()?.scheduling.clone()?))
        });
        (self.sources.clusters == Source::Live).then(|| Arc::new(members.collect()))
    }

    /// The templates whose copy on this cluster is not Ready, worst first.
    pub fn troubled_on(&self, cluster: &str) -> Vec<ObjectKey> {
        let Some(place) = self.places.get(cluster) else { return Vec::new() };
        let state = |row: &Row| {
            row.cells
                .iter()
                .find(|(first, count, _)| (*first..first + count).contains(place))
                .map(|run| run.2)
        };
        let rows = self.rows.values().filter_map(|(_, row)| row.as_deref());
        let mut troubled: Vec<_> = rows
            .filter_map(|row| {
                Some((
                    state(row).filter(|state| *state != State::Ready)?,
                    row.placement.template.key(),
                ))
            })
            .collect();
        troubled.sort();
        troubled.into_iter().map(|(_, key)| key).collect()
    }

    pub(crate) fn row(&mut self, binding: &Binding) -> Row {
        let mut cells: Vec<(usize, usize, State)> = Vec::new();
        for (cluster, copy) in copies(binding) {
            let Some(place) = self.place(cluster) else { continue };
            match cells.last_mut() {
                Some((first, count, state)) if *first + *count == place && *state == copy.state => {
                    *count += 1
                }
                _ => cells.push((place, 1, copy.state)),
            }
        }
        Row {
            placement: Placement::of(binding),
            version: binding.metadata.resource_version.clone().unwrap_or_default(),
            cells,
        }
    }

    fn place(&mut self, cluster: &str) -> Option<usize> {
        if !self.places.contains_key(cluster) && self.columns.len() < MAX_COLUMNS {
            self.places.insert(cluster.into(), self.columns.len());
            self.columns.push(cluster.into());
        }
        self.places.get(cluster).copied()
    }

    pub(crate) fn set<T: PartialEq>(
        &mut self,
        table: fn(&mut Self) -> &mut Table<T>,
        name: String,
        value: Option<T>,
    ) {
        if table(self).get(&name).and_then(|(_, old)| old.as_deref()) == value.as_ref() {
            return;
        }
        self.version += 1;
        self.deletions += usize::from(value.is_none());
        let version = self.version;
        table(self).insert(name, (version, value.map(Arc::new)));
        if self.deletions > MAX_DELETIONS {
            self.rows.retain(|_, (_, row)| row.is_some());
            self.clusters.retain(|_, (_, column)| column.is_some());
            (self.deletions, self.floor) = (0, version);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn put(board: &mut Board, name: &str, clusters: Option<&[&str]>) {
        let row = clusters.map(|clusters| {
            let clusters: Vec<_> = clusters.iter().map(|name| json!({"name": name})).collect();
            let spec = json!({"resource": {"apiVersion": "v1", "kind": "ConfigMap", "name": name}, "clusters": clusters});
            board.row(&serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap())
        });
        board.set(|board| &mut board.rows, name.into(), row);
    }

    fn rows(delta: &Delta) -> (bool, Vec<(&str, bool)>) {
        (delta.whole, delta.rows.iter().map(|(name, row)| (name.as_str(), row.is_some())).collect())
    }

    #[test]
    fn a_reader_gets_what_changed_or_else_everything() {
        let mut board = Board::default();
        put(&mut board, "kept", Some(&["a", "b", "c"]));
        put(&mut board, "gone", Some(&["a", "c"]));
        let cells = |name: &str| board.since(0).rows[name].as_ref().unwrap().cells.len();
        assert_eq!((cells("kept"), cells("gone")), (1, 2));
        assert_eq!(board.troubled_on("b").len(), 1);

        let seen = board.version;
        put(&mut board, "kept", Some(&["a", "b", "c"]));
        put(&mut board, "gone", None);
        assert_eq!(rows(&board.since(seen)), (false, vec![("gone", false)]));
        for name in (0..MAX_DELETIONS).map(|count| count.to_string()) {
            put(&mut board, &name, Some(&[]));
            put(&mut board, &name, None);
        }
        for version in [0, seen, u64::MAX] {
            assert_eq!(rows(&board.since(version)), (true, vec![("kept", true)]));
        }
    }
}
