//! Keeps the indexes current, and queues what each change may affect.

use std::collections::HashSet;
use std::sync::Arc;

use kube::api::{GroupVersionKind, ObjectMeta};
use towline_api::binding::Binding;
use towline_api::cluster::{Cluster, ClusterRequest};
use towline_api::crd::{self, Kind};
use towline_api::keys::EXECUTION_PREFIX;
use towline_api::object::{LocalReference, ObjectKey};
use towline_api::overrides::{OverridePolicy, OverrideSpec};
use towline_api::policy::Policy;
use towline_api::work::Work;
use towline_plan::fleet::Member;
use towline_plan::matching::{override_rank, rank};
use towline_plan::names::execution_namespace;
use towline_plan::placement::{follows_reports, needed_namespace};
use towline_plan::proof::Supply;
use towline_plan::template::Template;
use towline_runtime::mirror::{Change, Name, Update, Version};

use crate::kinds::{self, Reading, kind_of};
use crate::queues::Sweep;
use crate::state::{Index, State};
use crate::store::Kept;
use crate::{Hub, roles};

/// Moves the use of kinds from an object's old value to its new one.
fn swap_kinds<T, I>(
    hub: &Arc<Hub>,
    state: &mut State,
    change: &Change<T>,
    kinds_of: impl Fn(&T) -> I,
) where
    I: IntoIterator<Item = GroupVersionKind>,
{
    for kind in change.new.as_deref().into_iter().flat_map(&kinds_of) {
        kinds::retain(hub, state, kind);
    }
    for kind in change.old.as_deref().into_iter().flat_map(&kinds_of) {
        kinds::release(hub, state, &kind);
    }
}

pub(crate) fn record_template(hub: &Hub, kind: &GroupVersionKind, update: Update<Template>) {
    let state = &mut *hub.state.lock();
    let Some(watched) = state.kinds.get_mut(kind) else { return };
    // A kind that is being listed is looked at whole when the list ends.
    let is_listed = watched.reading != Reading::Loading;
    for change in watched.templates.update(update) {
        for template in change.both().filter(|_| is_listed) {
            hub.reconsider(template.key());
            policies_selecting(hub, state, template);
            if change.touches(Template::can_be_sent) {
                reconsider_dependents(hub, state, template.key());
            }
        }
        if let Some(cluster) = change
            .name
            .name
            .strip_prefix(EXECUTION_PREFIX)
            .filter(|_| *kind == kinds::namespace_kind())
        {
            hub.queues.clusters.add(cluster.into());
        }
    }
    kinds::stop_if_unused(hub, state, kind);
}

fn reconsider_dependents(hub: &Hub, state: &State, dependency: &ObjectKey) {
    let works = state.dependents_of.all(dependency).filter_map(|name| state.works.get(name));
    works
        .map(|work| work.key())
        .collect::<HashSet<_>>()
        .into_iter()
        .for_each(|key| hub.reconsider(key));
}

/// For when a workload has got another revision, or its binding has.
fn reconsider_held_deletions(hub: &Hub, state: &State, namespace: &str) {
    let held = state.held_deletions.iter().filter(|key| key.namespace == namespace);
    held.for_each(|key| hub.reconsider(key));
}

pub(crate) fn policies_selecting(hub: &Hub, state: &State, template: &Template) {
    for (name, policy) in state.policies.reaching(&template.key().namespace) {
        if rank(policy, template).is_some() {
            hub.queues.policies.add(name.clone());
        }
    }
    for (name, policy) in state.overrides.reaching(&template.key().namespace) {
        if override_rank(policy, template, &template.labels).is_some() {
            hub.queues.overrides.add(name.clone());
        }
    }
}

/// A kind was listed, went away, or can no longer be read.
pub(crate) fn kind_changed(hub: &Hub, state: &State, kind: &GroupVersionKind) {
    // Every plan reads the Namespaces.
    if *kind == kinds::namespace_kind() && hub.leads() {
        return roles::review_everything(hub, state);
    }
    for dependency in state.dependents_of.keys().filter(|key| key.is(&kind.group, &kind.kind)) {
        reconsider_dependents(hub, state, dependency);
    }
    let any =
        ObjectKey { group: kind.group.clone(), kind: kind.kind.clone(), ..ObjectKey::default() };
    let templates = state
        .kinds
        .versions_of(&any)
        .flat_map(|kind| kind.templates.iter())
        .map(|(_, template)| template.key());
    let placed = state
        .bindings_of
        .keys()
        .chain(state.works_of.keys())
        .filter(|key| key.is(&kind.group, &kind.kind));
    templates.chain(placed).for_each(|key| hub.reconsider_in_bulk(key));
    state.overrides.iter().for_each(|(name, _)| hub.queues.overrides.add(name.clone()));
    for (name, policy) in state.policies.iter() {
        if policy.spec.resource_selectors.iter().any(|selector| selector.kind == kind.kind) {
            hub.queues.policies.add(name.clone());
        }
    }
}

impl Kept for OverridePolicy {
    fn kind(namespaced: bool) -> &'static Kind {
        if namespaced { &crd::OVERRIDE_POLICY } else { &crd::CLUSTER_OVERRIDE_POLICY }
    }

    fn unreadable(metadata: ObjectMeta) -> Option<Self> {
        Some(Self {
            metadata,
            spec: OverrideSpec { unreadable: true, ..OverrideSpec::default() },
            ..Self::default()
        })
    }

    fn record(hub: &Arc<Hub>, namespaced: bool, update: Update<Self>) {
        let state = &mut *hub.state.lock();
        for change in state.overrides.side(namespaced).update(update) {
            hub.queues.overrides.add(change.name.clone());
            if change.touches(|policy| (&policy.spec, policy.is_deleting())) {
                hub.queues.sweeps.add(Sweep::Policies(change.name.namespace.clone()));
            }
        }
    }
}

impl Kept for Policy {
    fn unreadable(metadata: ObjectMeta) -> Option<Self> {
        Some(Self { metadata, ..Self::default() })
    }

    fn kind(namespaced: bool) -> &'static Kind {
        if namespaced { &crd::PROPAGATION_POLICY } else { &crd::CLUSTER_PROPAGATION_POLICY }
    }

    fn record(hub: &Arc<Hub>, namespaced: bool, update: Update<Self>) {
        let state = &mut *hub.state.lock();
        for change in state.policies.side(namespaced).update(update) {
            hub.queues.policies.add(change.name.clone());
            if change
                .touches(|policy| (&policy.spec, policy.is_deleting(), &policy.status.first_seen))
            {
                for policy in change.both() {
                    state
                        .selected_by(policy)
                        .into_keys()
                        .for_each(|key| hub.reconsider_in_bulk(key));
                }
                // One that cannot be read selects nothing, but still holds its claims. And its workloads'
                // dependencies wait for its dependentOverrides.
                let reaches_further = |policy: &Policy| {
                    policy.spec.resource_selectors.is_empty()
                        || !policy.spec.dependent_overrides.is_empty()
                };
                if change.both().any(reaches_further) {
                    hub.queues.sweeps.add(Sweep::Policies(change.name.namespace.clone()));
                }
                swap_kinds(hub, state, &change, |policy| {
                    policy
                        .spec
                        .resource_selectors
                        .iter()
                        .map(|s| kind_of(&s.api_version, &s.kind))
                        .collect::<Vec<_>>()
                });
            }
        }
    }
}

impl Kept for Binding {
    fn kind(namespaced: bool) -> &'static Kind {
        if namespaced { &crd::RESOURCE_BINDING } else { &crd::CLUSTER_RESOURCE_BINDING }
    }

    fn take_echo(state: &mut State, namespaced: bool, version: &Version) -> bool {
        state.bindings.side(namespaced).take_echo(version)
    }

    fn record(hub: &Arc<Hub>, namespaced: bool, update: Update<Self>) {
        let state = &mut *hub.state.lock();
        for change in state.bindings.side(namespaced).update(update) {
            if let Some(old) = &change.old {
                state.bindings_of.remove(&old.key(), &change.name);
            }
            if let Some(new) = &change.new {
                state.bindings_of.insert(new.key(), &change.name);
            }
            swap_kinds(hub, state, &change, |binding| {
                [kind_of(&binding.spec.resource.api_version, &binding.spec.resource.kind)]
            });
            let respecified = change.touches(|binding| &binding.spec);
            for key in
                change.both().filter(|_| respecified).map(Binding::key).collect::<HashSet<_>>()
            {
                let counting = state.binding_of(&key).cloned();
                let kin = state
                    .applications
                    .note_binding(&key, counting.as_ref().map(|binding| &binding.spec));
                kin.iter().for_each(|key| hub.reconsider(key));
                reconsider_held_deletions(hub, state, &key.namespace);
            }
            if !hub.leads() {
                continue;
            }
            if change.touches(|_| ()) {
                change.both().for_each(|binding| {
                    state
                        .versions(&binding.key())
                        .for_each(|template| policies_selecting(hub, state, template))
                });
            }
            for binding in change.both() {
                if respecified {
                    hub.queues.place.add(binding.key());
                }
                hub.queues.bindings.add(binding.key());
                if let Some(policy) = &binding.spec.towline.policy {
                    hub.queues.policies.add(Name::new(&policy.namespace, &policy.name));
                }
            }
        }
    }
}

impl Kept for Work {
    fn kind(_: bool) -> &'static Kind {
        &crd::WORK
    }

    fn take_echo(state: &mut State, _: bool, version: &Version) -> bool {
        state.works.take_echo(version)
    }

    fn record(hub: &Arc<Hub>, _: bool, update: Update<Self>) {
        let state = &mut *hub.state.lock();
        for change in state.works.update(update) {
            if change.both().all(|work| !work.cluster().is_empty()) {
                work_changed(hub, state, &change);
            }
        }
    }
}

fn work_changed(hub: &Arc<Hub>, state: &mut State, change: &Change<Work>) {
    if change.touches(Work::key) {
        if let Some(old) = &change.old {
            state.works_of.remove(old.key(), &change.name);
        }
        if let Some(new) = &change.new {
            state.works_of.insert(new.key().clone(), &change.name);
        }
        for work in change.both() {
            // Another Work for the same object may have gained or lost its turn.
            let twins = state.works_of.within(work.key(), work.namespace().into());
            twins
                .filter(|name| **name != change.name)
                .filter_map(|name| state.works.get(name))
                .for_each(|twin| hub.queues.add_work(twin));
        }
    }
    if change.touches(needed_namespace) {
        change.new.iter().for_each(|new| count_contents(hub, state, new, 1));
        change.old.iter().for_each(|old| count_contents(hub, state, old, -1));
    }
    swap_kinds(hub, state, change, |work| {
        let needed =
            work.spec.towline.dependencies.iter().map(|dependency| kind_of("v1", &dependency.kind));
        needed
            .chain([kind_of(work.spec.manifest().api_version(), &work.key().kind)])
            .collect::<HashSet<_>>()
    });
    relink(&mut state.dependents_of, change, |work| {
        work.spec.towline.dependencies.iter().collect()
    });
    relink(&mut state.required_of, change, |work| work.served().collect());
    tell_application(hub, state, change);
    change.both().flat_map(|work| state.dependencies(work)).for_each(|key| hub.reconsider(&key));

    change.both().last().inspect(|work| hub.queues.add_work(work));
    let respecified = change.touches(|work| (work.uid(), work.generation(), &work.spec));
    for work in change.both() {
        if respecified {
            hub.links.offer(work.cluster(), work.key());
            reconsider_held_deletions(hub, state, &work.key().namespace);
        }
        let moving = || {
            let (binding, works) = (state.binding_of(work.key()), state.works_of.count(work.key()));
            binding.is_some_and(|binding| follows_reports(&binding.spec, works))
                || state.short_of_room.contains(work.key())
        };
        if respecified || moving() {
            hub.queues.place.add(work.key().clone());
        }
        hub.queues.bindings.add(work.key().clone());
    }
    if let Some(work) =
        change.new.as_ref().filter(|_| !respecified && change.touches(Work::current_report))
    {
        hub.links.report_was_stored(work);
    }
}

/// Passes a change on to the workloads that need the object, and to the objects that support it.
fn tell_application(hub: &Hub, state: &mut State, change: &Change<Work>) {
    let is_supply_changed = change.touches(|work| (work.key(), Supply::of(work)));
    for work in change.both() {
        let (key, cluster) = (work.key(), work.cluster());
        let counting = state.work_of(cluster, key).cloned();
        let kin = state.applications.note_work(key, cluster, counting.as_deref());
        kin.iter().for_each(|key| hub.reconsider(key));
        if is_supply_changed {
            let dependents = state.dependents_of.within(key, work.namespace().into());
            let dependents = dependents.filter_map(|name| state.works.get(name));
            dependents.for_each(|dependent| hub.reconsider(dependent.key()));
        }
    }
}

/// Keeps an index of the Works by the objects that they list.
fn relink(index: &mut Index, change: &Change<Work>, listed: fn(&Work) -> Vec<&LocalReference>) {
    if change.touches(|work| (listed(work), work.key())) {
        let keys = |work: &Arc<Work>| {
            listed(work).iter().map(|other| other.key(&work.key().namespace)).collect::<Vec<_>>()
        };
        change.old.iter().flat_map(keys).for_each(|key| index.remove(&key, &change.name));
        change.new.iter().flat_map(keys).for_each(|key| index.insert(key, &change.name));
    }
}

fn count_contents(hub: &Hub, state: &mut State, work: &Work, delta: isize) {
    let Some(namespace) = needed_namespace(work) else { return };
    let clusters = state.contents.entry(namespace.into()).or_default();
    let before = clusters.remove(work.cluster()).unwrap_or(0);
    let after = before.saturating_add_signed(delta);
    if after > 0 {
        clusters.insert(work.cluster().into(), after);
    } else if clusters.is_empty() {
        state.contents.remove(namespace);
    }
    if before == 0 || after == 0 {
        hub.queues.place.add(ObjectKey::of_namespace(namespace));
    }
}

impl Kept for Cluster {
    fn kind(_: bool) -> &'static Kind {
        &crd::CLUSTER
    }

    fn record(hub: &Arc<Hub>, _: bool, mut update: Update<Self>) {
        let state = &mut *hub.state.lock();
        if let Update::Listed(_, Some(cluster))
        | Update::Watched(_, Some(cluster))
        | Update::Written(_, Some(cluster)) = &mut update
        {
            let apis = &mut cluster.status.api_enablements;
            *apis = apis.take().map(|list| state.api_lists.share(list));
        }
        for change in state.clusters.update(update) {
            let name = &change.name.name;
            hub.queues.clusters.add(name.clone());
            hub.links.recheck(name, change.new.as_deref());
            if change.touches(|cluster| cluster.status.link.as_ref().map(|link| &link.replica)) {
                // What this replica had heard is older than what the other one hears.
                let link = change.new.as_ref().and_then(|cluster| cluster.status.link.as_ref());
                if link.is_none_or(|link| link.replica != hub.replica.id) {
                    hub.links.forget(name);
                }
                hub.review_cluster(state, name);
            }

            let (old, mut new) =
                (state.fleet.get(name), change.new.as_deref().and_then(Member::of));
            if let Some(new) = &mut new {
                let as_before = old.filter(|old| old.trouble.is_some() == new.trouble.is_some());
                new.since = as_before.map_or_else(|| hub.clock.read().uptime, |old| old.since);
            }
            if old == new.as_ref() {
                continue;
            }
            let refit = old.map(|member| (&member.traits, member.awaited))
                != new.as_ref().map(|member| (&member.traits, member.awaited));
            let rejudge =
                old.map(|member| &member.trouble) != new.as_ref().map(|member| &member.trouble);
            match new {
                Some(member) => Arc::make_mut(&mut state.fleet).insert(name.clone(), member),
                None => Arc::make_mut(&mut state.fleet).remove(name),
            };
            match refit {
                true => hub.queues.sweeps.add(Sweep::Clusters),
                false => state.short_of_room.iter().for_each(|key| hub.reconsider_in_bulk(key)),
            }
            for (_, work) in
                state.works.in_namespace(&execution_namespace(name)).filter(|_| rejudge)
            {
                hub.queues.add_work_in_bulk(work);
                hub.reconsider_in_bulk(work.key());
            }
        }
    }
}

/// Requests are only written, never watched.
impl Kept for ClusterRequest {
    fn kind(_: bool) -> &'static Kind {
        &crd::CLUSTER_REQUEST
    }

    fn record(_: &Arc<Hub>, _: bool, _: Update<Self>) {}
}
