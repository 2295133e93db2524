use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Limits, error, results, run_within, seeded};

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        (-3..3i64).prop_map(Value::from),
        (-3..3i32).prop_map(|whole| f64::from(whole).into()),
        (0..4i64).prop_map(|offset| ((1i64 << 53) + offset).into()),
        any::<String>().prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 60, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec(("[ab1é\\x00]{0,2}", inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn what_a_script_does_not_touch_comes_back_exactly(kept in any_json(), other in any_json()) {
        let object = json!({"kept": kept, "replicas": 1});
        let returned = results("a.replicas = 2 return a, host.list(a)", &[&object, &other]);
        let expected = json!({"kept": kept, "replicas": 2});
        prop_assert_eq!(returned.to_string(), json!([expected, [expected]]).to_string());
    }
}

#[test]
fn null_is_nil_lists_start_at_one_and_whole_numbers_are_integers() {
    let object = json!({"none": null, "list": ["x", "y"]});
    let returned = results("return a.none == nil, a.list[1], nil, 6 / 2, 1 / 2, 2^70", &[&object]);
    assert_eq!(returned, json!([true, "x", null, 3, 0.5, 2f64.powi(70)]));
    assert_eq!(results("", &[]), json!([]));
}

#[test]
fn what_is_moved_stays_exact() {
    let live = json!({"id": 9007199254740993u64, "list": [], "object": {"none": null}});
    let returned = results("return {x = a.id, y = a.list, z = a.object}", &[&live]);
    assert_eq!(returned, json!([{"x": 9007199254740993u64, "y": [], "z": {"none": null}}]));
}

#[test]
fn what_is_changed_does_not_come_back() {
    let object = json!({"n": 1.0, "none": null, "gone": 1, "list": [1], "holes": [null, 1, null]});
    let body = "a.n = 2 a.none = 3 a.gone = nil table.remove(a.list) a.holes[3] = 4 return a";
    let expected = json!([{"n": 2, "none": 3, "list": [], "holes": [null, 1, 4]}]);
    assert_eq!(results(body, &[&object]), expected);
}

#[test]
fn a_new_empty_table_is_what_an_argument_has_there_or_is_dropped() {
    let desired = json!({"list": [1], "items": [{}, {"ports": [1]}], "text": "x"});
    let live = json!({"object": {"x": 1}, "list": {}});
    let body = "return {list = {}, object = {}, text = {}, new = {inner = {}},
        items = {{ports = {}, other = {}}, {}}}, {}";
    let expected = json!({"list": [], "object": {}, "new": {}, "items": [{"ports": []}, {}]});
    assert_eq!(results(body, &[&desired, &live]), json!([expected, {}]));
}

#[test]
fn what_is_not_json_is_refused_with_its_path() {
    let bad_key = "has a key that is neither UTF-8 text nor a list index";
    for (value, fault) in [
        ("0/0", "is not a finite number"),
        ("-1/0", "is not a finite number"),
        (r"'\255'", "is not valid UTF-8"),
        ("print", "is a function"),
        ("t", "is a table that contains itself"),
        ("{1, x = 2}", "has both list items and named fields"),
        ("{1, nil, 3}", "is a list with a missing item"),
        ("{[2^40] = 1}", "is a list with a missing item"),
        ("{[0] = 1}", bad_key),
        ("{[1.5] = 1}", bad_key),
        ("{[true] = 1}", bad_key),
        (r"{['\255'] = 1}", bad_key),
    ] {
        let build = format!("local t = {{z = print}} t.spec = {{1, {value}}}");
        let returned = error(&format!("{build} return 1, t"));
        assert_eq!(returned, format!("result 2, at .spec[2], {fault}"));
        let passed = error(&format!("{build} host.list(t)"));
        assert_eq!(passed, format!("line 1: host.list: argument 1, at .spec[2], {fault}"));
    }
}

#[test]
fn depth_is_bounded_both_ways() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(results("return a", &[&nested(100)]), json!([nested(100)]));
    let failure = |body, depth| run_within(Limits::DEFAULT, body, &[&nested(depth)]).unwrap_err();
    assert!(failure("return {a}", 100).error.message.ends_with("is nested more than 100 deep"));
    assert_eq!(failure("", 101).error.message, "the script's input is nested more than 100 deep");
}

#[test]
fn size_is_bounded_however_values_are_shared() {
    let big = "local s = ('x'):rep(1000):rep(1000)";
    for body in [
        "local t = {} for i = 1, 60 do t = {t, t} end return t".into(),
        format!("{big} return s, s, s, s, s"),
        format!("{big} local t = {{[s] = 1}} return {{t, t, t, t, t}}"),
        format!("{big} pcall(host.list, {{s, s, s, s, s}})"),
    ] {
        assert!(error(&body).ends_with("takes the size over 4 MiB"), "{body}");
    }
}

#[test]
fn the_largest_object_that_kubernetes_stores_passes_through() {
    let item = |index| json!({"name": format!("VARIABLE_{index}"), "value": "some text"});
    let object = json!({"env": (0..35_000).map(item).collect::<Value>()});
    assert!(object.to_string().len() > 3 << 19);
    assert!(results("return a", &[&object, &object]) == json!([object]));
}
