//! One copy of each list of APIs. It is the largest part of a Cluster, and most clusters of a fleet
//! have the same.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_api::cluster::ApiEnablement;

type List = Arc<Vec<ApiEnablement>>;

#[derive(Default)]
pub(crate) struct ApiLists(Mutex<HashSet<List>>);

impl ApiLists {
    pub(crate) fn share(&self, list: List) -> List {
        let mut lists = self.0.lock();
        if let Some(known) = lists.get(&list) {
            return known.clone();
        }
        lists.retain(|known| Arc::strong_count(known) > 1);
        lists.insert(list.clone());
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_are_one_and_an_unused_one_is_dropped() {
        let list = |name: &str| {
            Arc::new(vec![ApiEnablement { group_version: name.into(), resources: Vec::new() }])
        };
        let lists = ApiLists::default();
        assert!(Arc::ptr_eq(&lists.share(list("v1")), &lists.share(list("v1"))));
        assert_eq!((lists.share(list("v2")), lists.0.lock().len()), (list("v2"), 1));
    }
}
