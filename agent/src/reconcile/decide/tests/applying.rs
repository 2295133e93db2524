//! Orders that have a manifest.

use super::*;

#[test]
fn only_an_object_that_is_surely_new_is_created_without_a_read() {
    let new = || apply(&config("a"));
    let refusing =
        |code| new().and(|case| case.observed.refusal = Some(Refusal::Create(refused(code, "no"))));
    let token = manifest(
        "v1",
        "Secret",
        json!({
            "type": "kubernetes.io/service-account-token",
            "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
        }),
    );
    check([
        (new(), "create"),
        (new().and(|case| case.task.tried = true), "read, create"),
        (new().ordered(|order| order.was_applied = true), "read, create as a repair"),
        (apply(&cluster_wide("v1", "Namespace", json!({}))), "read, create"),
        (refusing(409).member_has(Some(foreign(&config("b")))), "read, dry run, Failed diff"),
        (refusing(404), "Missing"),
        (refusing(403), "Api"),
        (apply(&token), "find account robot"),
        (apply(&token).and(|case| case.observed.account = Seen::Absent), "Missing"),
        (apply(&token).and(|case| case.observed.account = Seen::Present(())), "create"),
        (new().and(|case| case.observed.kind = Seen::Absent), "Missing"),
        (apply(&root_ca()), "Failed"),
    ]);
}

#[test]
fn an_order_that_the_agent_may_not_carry_out_is_refused_before_any_request() {
    let own = with(config("a"), json!({"metadata": {"namespace": "towline-system"}}));
    let confined = |case: &mut Case| case.options = options(&["other"]);
    let delete = |manifest: &Value| Case::new(Intent::Delete, manifest);
    check([
        (
            apply(&config("a")).ordered(|order| order.intent = 99),
            "Refused(\"this agent does not know what",
        ),
        (
            delete(&config("a")).ordered(|order| order.cascade = 99),
            "Refused(\"this agent does not know the way",
        ),
        (apply(&own), "Refused(\"namespace towline-system"),
        (delete(&own).after(&own), "Removed"),
        (apply(&config("a")).and(confined), "Refused(\"the agent is confined"),
        (delete(&config("a")).after(&config("a")).and(confined), "Refused(\"the agent is confined"),
        (delete(&config("a")).and(confined), "Removed"),
    ]);
}

#[test]
fn an_update_takes_one_request_only_if_the_object_is_known_to_have_no_drift() {
    let update = |old: &Value, new: &Value| {
        let mut case = settled(old);
        assert_eq!(case.run(), "Applied");
        case.observed = Observed::default();
        case.ordered(|next| *next = order(Intent::Apply, new))
    };
    let next = || update(&config("a"), &config("b"));
    let refusing = |refusal| next().and(|case| case.observed.refusal = Some(refusal));
    let secret = |value| manifest("v1", "Secret", json!({"data": {"key": value}}));
    let ignoring = Strategy { ignore_paths: vec!["/data/x".into()], ..Strategy::default() };
    check([
        (next(), "apply onto ours"),
        (apply(&config("b")).after(&config("a")), "read, overwrite"),
        (next().edited(json!({"data": {"key": "edited"}})), "read, overwrite"),
        (next().ordered(|order| order.strategy = Some(ignoring)), "read, overwrite"),
        (update(&secret("YQ=="), &secret("Yg==")), "read, overwrite"),
        (refusing(Refusal::Apply(refused(500, "duplicate entries for key"))), "read, overwrite"),
        (refusing(Refusal::Apply(refused(403, "no"))), "Api"),
        (refusing(Refusal::Overwrite(refused(409, "changed"))), "read, Conflict"),
        (next().and(unconfirmed), "AwaitingHub"),
    ]);
}

#[test]
fn someone_elses_object_is_taken_over_only_as_ordered() {
    let meeting = |value, take_over: TakeOver| {
        let case = apply(&config("a")).member_has(Some(foreign(&config(value))));
        case.and(|case| case.task.tried = true).ordered(|order| order.set_take_over(take_over))
    };
    let karmadas = || {
        let annotations = json!({"resourcebinding.karmada.io/name": "cart-configmap", "resourcebinding.karmada.io/namespace": "shop"});
        let metadata =
            json!({"labels": {"karmada.io/managed": "true"}, "annotations": annotations});
        meeting("b", TakeOver::Never).edited(json!({"metadata": metadata}))
    };
    let namespace = cluster_wide("v1", "Namespace", json!({}));
    let using = || apply(&namespace).member_has(Some(foreign(&namespace)));
    let always = |order: &mut Order| order.set_take_over(TakeOver::Always);
    check([
        (meeting("a", TakeOver::Never), "read, dry run, Failed"),
        (meeting("b", TakeOver::Never), "read, dry run, Failed diff"),
        (meeting("a", TakeOver::IfNoDiff), "read, dry run, overwrite"),
        (meeting("b", TakeOver::IfNoDiff), "read, dry run, Failed diff"),
        (meeting("b", TakeOver::Always), "read, overwrite"),
        (meeting("b", TakeOver::Always).and(unconfirmed), "read, AwaitingHub"),
        (meeting("b", TakeOver::Always).edited(terminating()), "read, Failed"),
        (karmadas(), "read, overwrite"),
        (karmadas().ordered(|order| order.spare_karmadas = true), "read, dry run, Failed diff"),
        (using(), "read, Applied"),
        (using().ordered(always), "read, overwrite"),
        (using().ordered(always).and(|case| case.options = options(&["cart"])), "read, Applied"),
        (settled(&root_ca()), "find, release version 7"),
        (settled(&root_ca()).and(|case| case.observed.is_released = true), "find, Failed"),
    ]);
}

#[test]
fn drift_is_repaired_unless_the_order_says_otherwise() {
    let leave = |order: &mut Order| order.strategy.get_or_insert_default().leave_drift = true;
    let fully = |order: &mut Order| order.strategy.get_or_insert_default().full_comparison = true;
    let added = || {
        let editor = json!({"manager": "editor", "fieldsV1": {"f:data": {"f:extra": {}}}});
        let managers = json!([{"manager": "towline", "operation": "Apply"}, editor]);
        settled(&config("a"))
            .edited(json!({"data": {"extra": "x"}, "metadata": {"managedFields": managers}}))
    };
    let ports = |port| {
        manifest("v1", "Service", json!({"spec": {"ports": [{"name": "web", "port": port}]}}))
    };
    let editor = json!({"manager": "editor", "fieldsV1": {"f:spec": {"f:ports": {r#"k:{"port":81}"#: {".": {}}}}}});
    let key_edited = || {
        settled(&ports(80))
            .edited(with(ports(81), json!({"metadata": {"managedFields": [editor]}})))
    };
    let restored = |case: &mut Case| case.observed.restored = Some(applied(&ports(80)));
    check([
        (settled(&config("a")), "Applied"),
        (drifted(Intent::Apply), "read, dry run, overwrite as a repair"),
        (drifted(Intent::Apply).and(unconfirmed), "read, dry run, overwrite as a repair"),
        (drifted(Intent::Apply).ordered(leave), "read, dry run, Applied drift"),
        (drifted(Intent::Apply).edited(terminating()), "read, dry run, Applied drift"),
        (settled(&config("a")).member_has(None), "read, create as a repair"),
        (settled(&config("a")).member_has(None).ordered(leave), "read, Applied drift"),
        (
            settled(&config("a"))
                .edited(json!({"metadata": {"labels": {"towline.dev/managed": null}}})),
            "read, overwrite",
        ),
        (added(), "read, dry run, Applied"),
        (added().ordered(fully), "read, dry run, dry patch, Applied drift"),
        (key_edited(), "read, restore"),
        (key_edited().and(restored), "read, apply onto ours as a repair"),
    ]);
}

#[test]
fn drift_that_keeps_coming_back_waits_for_its_repair() {
    let mut case = drifted(Intent::Apply);
    case.run();
    let state = &mut case.task.state;
    for _ in 0..5 {
        state.backoff.count(state.stored.finding.as_ref().unwrap(), Instant::now());
    }
    assert_eq!(case.run(), "Applied drift");
    assert!(case.report().drift.as_ref().unwrap().contested);
    assert!(matches!(case.verdict().next, Next::After(_)));
}

#[test]
fn comparing_and_suspending_write_nothing() {
    let compare = |member| Case::new(Intent::Compare, &config("a")).member_has(member);
    let suspend = |value| Case::new(Intent::Suspend, &config(value));
    check([
        (compare(None), "read, Compared diff"),
        (compare(None).and(|case| case.observed.kind = Seen::Absent), "Compared diff"),
        (compare(Some(foreign(&config("a")))), "read, dry run, Compared"),
        (compare(Some(foreign(&config("b")))), "read, dry run, Compared diff"),
        (suspend("a"), "read, Suspended"),
        (suspend("b").after(&config("a")), "Suspended"),
        (suspend("a").after(&config("a")), "Applied"),
        (drifted(Intent::Suspend), "read, dry run, Applied drift"),
    ]);
}

#[test]
fn a_suspended_workload_says_whether_someone_elses_object_is_in_its_way() {
    let workload = manifest("apps/v1", "Deployment", json!({}));
    let suspend = || Case::new(Intent::Suspend, &workload).member_has(Some(foreign(&workload)));
    check([
        (suspend(), "read, dry run, Failed"),
        (suspend().ordered(|order| order.set_take_over(TakeOver::Always)), "read, Suspended"),
    ]);
}

#[test]
fn what_the_kinds_watch_cannot_show_is_watched_by_name_or_not_called_healthy() {
    let mut compared = Case::new(Intent::Compare, &config("a"));
    compared.run();
    assert!(compared.verdict().watch_by_name);

    let mut case =
        settled(&config("a")).and(|case| case.observed.watch_failure = Some("no".into()));
    case.run();
    assert!(!case.verdict().watch_by_name);
    assert_eq!(case.report().health(), towline_proto::v1::Health::Unknown);
}

#[test]
fn a_job_that_has_or_may_have_ended_is_not_run_again() {
    let job =
        |ttl: Value| manifest("batch/v1", "Job", json!({"spec": {"ttlSecondsAfterFinished": ttl}}));
    let gone = |ttl| settled(&job(ttl)).member_has(None);
    let ended = |case: &mut Case| case.task.state.stored.ending = Some(Ending::default());
    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    check([
        (settled(&job(json!(5))).edited(complete.clone()), "Applied ended"),
        (gone(json!(5)).and(ended), "read, Applied ended"),
        (
            apply(&job(json!(9))).after(&job(json!(5))).member_has(None).and(ended),
            "read, Applied ended",
        ),
        (
            apply(&job(json!(5))).ordered(|order| order.ending = Some(Ending::default())),
            "read, Applied ended",
        ),
        (gone(json!(5)), "read, Applied"),
        (gone(json!(5)).and(|case| case.task.saw_deletion = true), "read, create as a repair"),
        (gone(Value::Null), "read, create as a repair"),
    ]);

    for intent in [Intent::Suspend, Intent::Compare] {
        let job = job(Value::Null);
        let mut case = Case::new(intent, &job).after(&job).edited(complete.clone());
        case.run();
        case.observed = Observed::default();
        let resumed = case.member_has(None).ordered(|order| order.set_intent(Intent::Apply));
        check([(resumed, "read, Applied ended")]);
    }
}
