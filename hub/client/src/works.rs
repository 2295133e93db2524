//! Finds objects' Works without reading every Work.
//!
//! An API server that keeps no cache of them reads them all to answer any selector. So each is asked for
//! in its cluster's namespace, unless there are so few that one list costs less.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use towline_api::binding::Binding;
use towline_api::crd::WORK;
use towline_api::object::ObjectKey;
use towline_kube::api::{ApiError, call};
use towline_kube::raw::Raw;
use towline_plan::model::{execution_namespace, work_name};

use crate::objects::{api, decode, list_pages};

/// How many Works a list gives in the time of one request.
const LISTED_PER_REQUEST: usize = 4;
const CONCURRENCY: usize = 8;

/// An object, and the clusters that may have a Work for it. `None` if that is not known.
pub(crate) type Sought<'a> = (&'a ObjectKey, Option<BTreeSet<&'a str>>);

/// A Work has one of two names, depending on whether another object's Work took the first.
pub(crate) fn work_names(key: &ObjectKey) -> [String; 2] {
    [false, true].map(|is_taken| work_name(key, |_| is_taken))
}

/// Every cluster that has a Work of this binding, if its status is recent and whole enough to tell.
pub(crate) fn clusters_of(binding: &Binding) -> Option<BTreeSet<&str>> {
    let Binding { spec, status, .. } = binding;
    let summary = status.summary.as_ref()?;
    let lists_all_that_leave = summary.omitted == 0 || summary.leaving == 0;
    // A Namespace also goes wherever its contents do.
    if !binding.is_observed() || !lists_all_that_leave || binding.key().is_namespace() {
        return None;
    }
    let needed = spec.required_by.iter().flat_map(|user| &user.clusters);
    let targets = spec.clusters.iter().chain(needed).map(|target| target.name.as_str());
    let listed = status.aggregated_status.iter().map(|entry| entry.cluster_name.as_str());
    Some(targets.chain(listed).collect())
}

/// The Works of these objects. `fleet` has every cluster, or is `None` if they are not known.
pub(crate) async fn find(
    client: &Client,
    sought: &[Sought<'_>],
    fleet: Option<&BTreeSet<&str>>,
) -> Result<Vec<Raw>, ApiError> {
    let all = api(client, &WORK, "");
    let first = call(all.list_metadata(&ListParams::default().limit(1))).await?;
    let stored = usize::try_from(first.metadata.remaining_item_count.unwrap_or(0)).unwrap_or(0) + 1;

    let Some(places) = places_to_ask(sought, fleet, stored) else {
        let names: BTreeSet<_> = sought.iter().flat_map(|(key, _)| work_names(key)).collect();
        let mut works = list_pages(&all, ListParams::default()).await?;
        works.retain(|work| names.contains(&work.name_any()));
        return Ok(works);
    };
    let reads: Vec<_> =
        places.into_iter().map(|(key, cluster)| read(client, key, cluster)).collect();
    futures::stream::iter(reads).buffered(CONCURRENCY).try_concat().await
}

/// `None` if all of the `stored` Works are to be listed instead.
fn places_to_ask<'a>(
    sought: &[Sought<'a>],
    fleet: Option<&BTreeSet<&'a str>>,
    stored: usize,
) -> Option<Vec<(&'a ObjectKey, &'a str)>> {
    let mut places = Vec::new();
    for (key, clusters) in sought {
        places.extend(clusters.as_ref().or(fleet)?.iter().map(|cluster| (*key, *cluster)));
        if places.len() * LISTED_PER_REQUEST > stored {
            return None;
        }
    }
    Some(places)
}

/// It lists by name, so that the right to list Works is enough.
async fn read(client: &Client, key: &ObjectKey, cluster: &str) -> Result<Vec<Raw>, ApiError> {
    let api = api(client, &WORK, &execution_namespace(cluster));
    let is_its_own = |work: &Raw| {
        decode(work.clone()).is_ok_and(|work: towline_api::work::Work| work.key() == key)
    };
    let mut found = Vec::new();
    for name in work_names(key) {
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        found.extend(call(api.list(&by_name)).await?.items);
        if found.iter().any(is_its_own) {
            break;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn clusters(kind: &str, observed: i64, summary: &Value) -> Option<Vec<String>> {
        let mut counts = json!({"targets": 2, "ready": 2});
        counts.as_object_mut().unwrap().extend(summary.as_object().unwrap().clone());
        let binding: Binding = serde_json::from_value(json!({
            "metadata": {"generation": 2},
            "spec": {
                "resource": {"apiVersion": "v1", "kind": kind, "name": "web"},
                "clusters": [{"name": "own"}],
                "requiredBy": [{"namespace": "shop", "name": "user", "clusters": [{"name": "needed"}]}],
            },
            "status": {
                "observedGeneration": observed,
                "summary": counts,
                "aggregatedStatus": [{"clusterName": "leaving", "phase": "Terminating", "health": "Unknown"}],
            },
        }))
        .unwrap();
        Some(clusters_of(&binding)?.into_iter().map(Into::into).collect())
    }

    #[test]
    fn a_binding_says_where_to_look_only_if_it_names_every_cluster() {
        for whole in [json!({"leaving": 1}), json!({"omitted": 1})] {
            assert_eq!(clusters("Secret", 2, &whole).unwrap(), ["leaving", "needed", "own"]);
        }
        assert_eq!(clusters("Secret", 2, &json!({"omitted": 1, "leaving": 1})), None);
        assert_eq!(clusters("Secret", 1, &json!({})), None);
        assert_eq!(clusters("Namespace", 2, &json!({})), None);
    }

    #[test]
    fn all_works_are_listed_if_that_costs_less_or_the_clusters_are_unknown() {
        let (key, fleet) = (ObjectKey::of_namespace("shop"), BTreeSet::from(["a", "b", "c"]));
        let sought = [(&key, Some(["a"].into())), (&key, None)];
        let asked =
            |fleet, stored| places_to_ask(&sought, fleet, stored).map(|places| places.len());
        assert_eq!(asked(Some(&fleet), 16), Some(4));
        assert_eq!(asked(Some(&fleet), 15), None);
        assert_eq!(asked(None, 1000), None);
    }
}
