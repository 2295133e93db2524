//! Whether every template is Ready and in its place, with nothing left over but data.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use serde_json::Value;
use towline_plan::model::Template;

use super::applications::{Data, Id, Role, is_healthy, revision};
use super::names::{HUBS, MEMBERS, NAMESPACE};
use crate::objects::*;
use crate::rig::Rig;
use crate::server::Server;

const KINDS: [&str; 6] = [CONFIG_MAPS, SERVICES, CLAIMS, DEPLOYMENTS, STATEFUL_SETS, DATABASES];

type Objects = BTreeMap<Id, Value>;

async fn held(server: &Server) -> anyhow::Result<Objects> {
    let mut held = Objects::new();
    for collection in KINDS {
        let objects = server.list(&within(collection, NAMESPACE)).await?;
        held.extend(objects.into_iter().map(|object| (Id::of(&object), object)));
    }
    held.retain(|id, _| id.role().is_some());
    Ok(held)
}

pub(super) async fn check(rig: &Rig) -> anyhow::Result<()> {
    let agents = MEMBERS.map(|member| format!("{member}-agent"));
    for process in HUBS.into_iter().chain(agents.iter().map(String::as_str)) {
        ensure!(rig.sandbox.pid(process)?.is_some(), "{process} has ended by itself");
    }
    let templates = held(&rig.hub).await?;
    let wanted = placements(&templates, &rig.hub.list(BINDINGS).await?)?;
    for (member, server) in MEMBERS.into_iter().zip(&rig.members) {
        let copies = held(server).await?;
        let is_wanted = |id: &Id| wanted.contains(&(member.to_owned(), id.clone()));
        for (id, template) in templates.iter().filter(|(id, _)| is_wanted(id)) {
            let copy = copies.get(id).with_context(|| format!("{member} lacks {id}"))?;
            ensure!(revision(copy) == revision(template), "{id} is behind on {member}");
            ensure!(is_healthy(copy), "{id} is not healthy on {member}");
        }
        let others: Vec<_> = copies.keys().filter(|id| !is_wanted(id)).collect();
        for id in &others {
            ensure!(may_stay(id, &copies), "{id} is left over on {member}");
        }
        let cluster = rig.hub.get(&format!("{CLUSTERS}/{member}")).await?;
        ensure!(is_ready(&cluster), "{member} is not Ready");
        for orphan in items(&cluster["status"]["orphans"]["objects"]) {
            let id = Id::new(text(&orphan["kind"]), text(&orphan["name"]));
            ensure!(others.contains(&&id), "{id} is an orphan on {member}");
        }
    }
    let works = rig.hub.list(WORKS).await?;
    let removing = works.iter().find(|work| work["spec"]["towline"]["remove"] == true);
    ensure!(removing.is_none(), "a removal is under way: {:?}", removing.map(address_of));
    Ok(())
}

/// Which member should have what, if every binding is Ready for its template as that is now.
fn placements(templates: &Objects, bindings: &[Value]) -> anyhow::Result<BTreeSet<(String, Id)>> {
    ensure!(bindings.len() == templates.len(), "not every template has one binding");
    let mut wanted = BTreeSet::new();
    for binding in bindings {
        let spec = &binding["spec"];
        let id = Id::new(text(&spec["resource"]["kind"]), text(&spec["resource"]["name"]));
        let template = templates.get(&id).with_context(|| format!("{id} has no template"))?;
        ensure!(template["metadata"]["deletionTimestamp"].is_null(), "{id} is being deleted");
        ensure!(is_ready(binding), "{id} is not Ready: {}", condition(binding, "Ready"));
        let content_hash = Template::new(template.clone()).content_hash;
        ensure!(spec["towline"]["contentHash"] == content_hash, "{id} is bound as it was before");

        let (targets, mut ids) = (items(&spec["clusters"]), vec![id.clone()]);
        match id.role() {
            Some(Role::Pinned) => ensure!(targets.len() == MEMBERS.len(), "{id} lacks a target"),
            Some(Role::Workload(application)) => {
                ensure!(targets.len() == 1, "{id} has {} targets", targets.len());
                ids.extend(application.needs());
            }
            _ => {}
        }
        for target in targets {
            wanted.extend(ids.iter().map(|id| (text(&target["name"]).to_owned(), id.clone())));
        }
    }
    Ok(wanted)
}

/// A move leaves behind claims, what cannot be deleted without them, and what that needs.
fn may_stay(id: &Id, copies: &Objects) -> bool {
    match id.role() {
        Some(Role::Claim) => true,
        Some(Role::Workload(application)) => application.data == Data::OwnedClaim,
        Some(Role::Supporting(application)) => copies.contains_key(&application.workload()),
        Some(Role::Pinned) | None => false,
    }
}
