//! Orders to delete, release or forget, and orphans.

use towline_proto::v1::PolicyName;

use super::*;

fn delete(manifest: &Value) -> Case {
    Case::new(Intent::Delete, manifest).after(manifest)
}

#[test]
fn only_the_agents_own_object_is_removed_and_only_while_the_order_stands() {
    let own = || delete(&config("a"));
    let release = || Case::new(Intent::Release, &config("a")).after(&config("a"));
    let superseded = |case: &mut Case| case.observed.is_superseded = true;
    let copy = || {
        let own_age = LiveObject::new(&id_of(&config("a")), &applied(&config("a"))).age;
        let case = own().edited(json!({"metadata": {"uid": "copy", "resourceVersion": "9"}}));
        case.and(|case| case.task.state.own_age = Some(own_age))
    };
    let unstored = |case: &mut Case| case.observed.store_write = Some(Err(refused(403, "no")));
    check([
        (own(), "unstore, find, delete ours Background"),
        (own().and(superseded), "unstore, find, Conflict"),
        (own().member_has(None), "unstore, find, Removed"),
        (own().member_has(Some(foreign(&config("a")))), "unstore, find, Removed"),
        (copy(), "unstore, find, Removed"),
        (own().edited(terminating()), "unstore, find, Removing"),
        (own().and(|case| case.observed.after_delete = Seen::Absent), "unstore, find, Removed"),
        (
            own().and(|case| case.observed.after_delete = Seen::Present(Vec::new())),
            "unstore, find, Removing",
        ),
        (own().and(unstored), "find, delete ours Background"),
        (own().and(unstored).member_has(None), "find, Removing"),
        (delete(&root_ca()), "unstore, find, release version 7"),
        (release(), "unstore, find, release version 7 with a note"),
        (release().and(superseded), "unstore, find, Conflict"),
        (release().member_has(Some(foreign(&config("a")))), "unstore, find, Removed"),
        (Case::new(Intent::Forget, &config("a")).after(&config("a")), "unstore, Removed"),
    ]);
}

fn sparing(manifest: &Value, cascade: Cascade) -> Case {
    delete(manifest).ordered(|order| {
        order.spare_data = true;
        order.set_cascade(cascade);
    })
}

#[test]
fn a_supporting_object_that_was_once_released_is_deleted_only_on_a_users_order() {
    let release = |manifest: &Value| Case::new(Intent::Release, manifest).after(manifest);
    let noted = || json!({"metadata": {"annotations": {"towline.dev/was-released": "true"}}});
    let moved = || {
        sparing(&config("a"), Cascade::Background).and(|case| case.observed.claim = Seen::Absent)
    };
    let deleting = "unstore, find, delete ours Background";
    let unnoted = "unstore, find, release version 7";
    check([
        (moved(), deleting),
        (moved().edited(noted()), "unstore, find, Removed left"),
        (delete(&config("a")).edited(noted()), deleting),
        (release(&manifest("apps/v1", "Deployment", json!({}))), unnoted),
        (release(&manifest("a.io/v1", "Db", json!({}))), unnoted),
    ]);
}

#[test]
fn a_supporting_object_stays_for_an_unmanaged_workload_of_its_policy_unless_a_user_deletes_it() {
    let of_policy = |case: Case| {
        let annotations = json!({"clusterpropagationpolicy.karmada.io/name": "own"});
        let case = case.edited(json!({"metadata": {"annotations": annotations}}));
        case.and(|case| case.observed.claim = Seen::Absent)
    };
    let with_namespace = |manifest: &Value| of_policy(sparing(manifest, Cascade::Background));
    let moved =
        |manifest: &Value| with_namespace(manifest).ordered(|order| order.spare_support = true);
    let workload = manifest("apps/v1", "Deployment", json!({}));
    let beside = |case: Case, policies: &[Option<&str>]| {
        let orphan = |policy: &Option<&str>| UnmanagedWorkload {
            id: id_of(&workload),
            policy: policy.map(|name| PolicyName { namespace: String::new(), name: name.into() }),
            refers_to_target: false,
        };
        case.and(|case| {
            case.observed.unmanaged_workloads = Some(policies.iter().map(orphan).collect());
            case.observed.old_pod = Seen::Absent;
        })
    };
    let with_old_pod =
        |case: Case, pod: Seen<OldPod>| beside(case, &[]).and(|case| case.observed.old_pod = pod);
    let old_pod = |is_released| {
        Seen::Present(OldPod { name: "web-1".into(), workload: id_of(&workload), is_released })
    };
    let service = manifest("v1", "Service", json!({}));
    let dependency = || {
        let case = sparing(&config("a"), Cascade::Background);
        case.ordered(|order| order.spare_support = true)
            .and(|case| case.observed.claim = Seen::Absent)
    };
    let of_orphan =
        beside(dependency(), &[None]).and(|case| case.observed.old_pod = old_pod(false));
    let referred_to = |case: Case| {
        beside(case, &[Some("other")]).and(|case| {
            case.observed.unmanaged_workloads.as_mut().unwrap()[0].refers_to_target = true
        })
    };
    let (deleting, left) = ("unstore, find, delete ours Background", "unstore, find, Removed left");
    check([
        (beside(dependency(), &[Some("own"), None]), deleting),
        (referred_to(dependency()), left),
        (with_old_pod(dependency(), Seen::Unknown), "unstore, find, find old pod"),
        (with_old_pod(dependency(), old_pod(false)), "unstore, find, Removing"),
        (with_old_pod(dependency(), old_pod(true)), left),
        (of_orphan, left),
        (with_old_pod(moved(&service), Seen::Unknown), deleting),
        (with_old_pod(of_policy(delete(&config("a"))), old_pod(false)), deleting),
        (referred_to(moved(&config("a"))), left),
        (moved(&config("a")), "unstore, find, find workloads"),
        (beside(moved(&config("a")), &[]), deleting),
        (beside(moved(&config("a")), &[Some("other")]), deleting),
        (beside(moved(&config("a")), &[Some("other"), Some("own")]), left),
        (beside(moved(&config("a")), &[None]), left),
        (beside(moved(&workload), &[Some("own")]), deleting),
        (beside(with_namespace(&config("a")), &[Some("own")]), deleting),
        (beside(of_policy(delete(&config("a"))), &[Some("own")]), deleting),
    ]);
}

#[test]
fn a_deletion_that_no_user_ordered_costs_no_data() {
    let set = |when: &str, templates: Value| {
        let policy = json!({"whenDeleted": when});
        let spec = json!({"persistentVolumeClaimRetentionPolicy": policy, "volumeClaimTemplates": templates});
        manifest("apps/v1", "StatefulSet", json!({"spec": spec}))
    };
    let claim = manifest("v1", "PersistentVolumeClaim", json!({}));
    let volume = cluster_wide("v1", "PersistentVolume", json!({}));
    let database = || sparing(&manifest("a.io/v1", "Db", json!({})), Cascade::Background);
    let no_claim = |case: &mut Case| case.observed.claim = Seen::Absent;
    let pool =
        || sparing(&cluster_wide("a.io/v1", "Pool", json!({})), Cascade::Background).and(no_claim);
    let found = || Seen::Present(Dependent::default());
    let left = "unstore, find, Removed left";
    let searching = "unstore, find, find claim";
    let deleting = "unstore, find, delete ours Background";
    check([
        (delete(&claim), deleting),
        (sparing(&claim, Cascade::Background), left),
        (sparing(&volume, Cascade::Orphan), left),
        (sparing(&set("Delete", json!([{}])), Cascade::Background), left),
        (sparing(&set("Delete", json!([{}])), Cascade::Foreground), left),
        (sparing(&set("Delete", json!([{}])), Cascade::Orphan), searching),
        (sparing(&set("Delete", json!(null)), Cascade::Background), searching),
        (sparing(&set("Retain", json!([{}])), Cascade::Background), searching),
        (database(), searching),
        (database().and(|case| case.observed.claim = found()), left),
        (database().and(no_claim), deleting),
        (pool(), "unstore, find, find volume"),
        (pool().and(|case| case.observed.volume = found()), left),
        (pool().and(|case| case.observed.volume = Seen::Absent), deleting),
    ]);
}

/// Where the agent looks for claims before it deletes this.
fn searched(manifest: &Value, cascade: Cascade) -> Selector {
    let mut case = sparing(manifest, cascade);
    case.run();
    let Some(Step::FindClaim(among)) = case.last else { panic!("it does not look for claims") };
    among
}

#[test]
fn a_crd_takes_its_instances_along_however_it_is_deleted_and_a_namespace_its_contents() {
    let spec = json!({"spec": {"group": "a.io", "names": {"kind": "Db"}}});
    let crd = cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec);
    for (api_version, uid, cascade, goes) in [
        ("a.io/v1", "other", Cascade::Orphan, true),
        ("b.io/v1", "other", Cascade::Background, false),
        ("b.io/v1", "ours", Cascade::Background, true),
        ("b.io/v1", "ours", Cascade::Orphan, false),
    ] {
        let owner = OwnerReference {
            api_version: api_version.into(),
            uid: uid.into(),
            kind: "Db".into(),
            ..Default::default()
        };
        assert_eq!(searched(&crd, cascade).includes_owner(&owner), goes, "{owner:?} {cascade:?}");
    }
    let contents = searched(&cluster_wide("v1", "Namespace", json!({})), Cascade::Orphan);
    assert!(
        contents.includes("cart", &String::new()) && !contents.includes("shop", &String::new())
    );
}

#[test]
fn a_deletion_in_the_foreground_notes_its_pods_first_and_waits_for_them() {
    let foreground = |api_version, kind| {
        delete(&manifest(api_version, kind, json!({})))
            .ordered(|order| order.set_cascade(Cascade::Foreground))
    };
    assert_eq!(foreground("apps/v1", "Deployment").run(), "unstore, find, delete ours Foreground");

    let mut case = foreground("a.io/v1", "Db");
    let pod = || Dependent { name: "db-0".into(), uid: "pod".into(), ..Dependent::default() };
    assert_eq!(case.run(), "unstore, find, find pods");
    case.observed.pods = Some(vec![pod()]);
    assert_eq!(case.run(), "save");
    assert_eq!(case.task.state.stored.stopping, [pod().uid]);
    case.observed.saved = Some(true);
    assert_eq!(case.run(), "delete ours Foreground");
    case.observed.after_delete = Seen::Absent;
    case.observed.pods = None;
    assert_eq!(case.run(), "find pods");
    assert!(matches!(&case.last, Some(Step::FindPods(among)) if among.includes("", &pod().uid)));
    case.observed.pods = Some(vec![pod()]);
    assert_eq!(case.run(), "Removing");
    assert_eq!(case.report().message, "the deletion waits for the pod db-0 to stop");
    case.observed.pods = Some(Vec::new());
    assert_eq!(case.run(), "Removed");
}

#[test]
fn a_cron_job_is_not_stopped_under_a_job_that_its_status_does_not_list() {
    let cron_job = manifest("batch/v1", "CronJob", json!({}));
    let stopping = |cascade| {
        let case =
            sparing(&cron_job, cascade).edited(json!({"status": {"active": [{"uid": "listed"}]}}));
        case.and(|case| case.observed.claim = Seen::Absent)
    };
    let with_pod_of = |job: &str, is_being_deleted| {
        let owners = vec![OwnerReference { uid: job.into(), ..OwnerReference::default() }];
        let pod = Dependent { owners, is_being_deleted, ..Dependent::default() };
        stopping(Cascade::Foreground).and(|case| case.observed.running_pods = Some(vec![pod]))
    };
    let deleting = "unstore, find, delete ours Foreground";
    check([
        (stopping(Cascade::Foreground), "unstore, find, find running pods"),
        (with_pod_of("by-hand", false), "unstore, find, Removing"),
        (with_pod_of("by-hand", true), deleting),
        (with_pod_of("listed", false), deleting),
        (stopping(Cascade::Background), "unstore, find, delete ours Background"),
    ]);
}

#[test]
fn an_orphan_is_counted_while_it_is_the_agents_own() {
    let ended = |case: &mut Case| case.task.state.stored.ending = Some(Ending::default());
    let day = Duration::from_secs(24 * 3600);
    let gone = || settled(&config("a")).member_has(None);
    for (case, expected) in [
        (settled(&config("a")), Orphan::Count),
        (settled(&root_ca()), Orphan::Release),
        (gone(), Orphan::Forget),
        (gone().member_has(Some(foreign(&config("a")))), Orphan::Forget),
        (gone().and(ended), Orphan::Remember(day)),
        (
            gone().and(|case| case.task.state.stored.stopping.push("pod".into())),
            Orphan::Remember(day),
        ),
        (gone().and(ended).and(|case| case.task.age = day * 2), Orphan::Forget),
    ] {
        let live = case.member.map(|object| LiveObject::new(&case.task.id, &object));
        assert_eq!(orphan::decide(&case.task, live.as_ref()), expected);
    }
}
