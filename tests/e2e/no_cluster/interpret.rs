//! `towline interpret`, which needs no hub.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

fn interpret(arguments: &str, input: &str) -> Result<String, String> {
    let mut command = Command::new(TOWLINE);
    command.arg("interpret").args(arguments.split(' ')).env("KUBECONFIG", "/no/such/file");
    run_with_input(&mut command, input)
}

#[test]
fn the_manual_shows_what_it_prints() {
    let arguments = "-f deploy/examples/crawler.yaml --rule deploy/examples/crawler-rule.yaml";
    let printed = interpret(arguments, "").unwrap();
    let crawler = printed.split("\n\n").find(|part| part.starts_with("Crawler")).unwrap();
    let manual = std::fs::read_to_string("docs/kinds.md").unwrap();
    assert_has(&manual, &format!("towline interpret {arguments}"));
    assert_has(&manual, crawler);
}

#[test]
fn it_names_who_gave_each_answer() {
    let mut pools = definition("example.com", "Pool");
    pools["spec"]["versions"][0]["subresources"] =
        json!({"scale": {"specReplicasPath": ".spec.size"}});
    let objects = [
        deployment("shop", "web", 4),
        object("argoproj.io/v1alpha1", "Rollout", "shop", "web", scale(4)),
        object("example.com/v1", "Pool", "shop", "web", json!({"spec": {"size": 4}})),
        object("example.com/v1", "Flock", "shop", "web", scale(4)),
        pools,
    ];
    let printed = interpret("-f - -o json --replicas 3", &list_of(&objects)).unwrap();
    let results: Vec<Value> = serde_json::from_str(&printed).unwrap();
    let divisions = results.iter().map(|result| {
        let division = &result["answers"][2];
        format!("{}: {}", division["by"].as_str().unwrap(), division["answer"].as_str().unwrap())
    });
    assert_eq!(
        Vec::from_iter(divisions),
        [
            "built in: a share of 3 changes /spec/replicas to 3",
            "shipped rule: a share of 3 changes /spec/replicas to 3",
            "scale subresource: a share of 3 changes /spec/size to 3",
            "convention: refused: it has a count at /spec/replicas, but no rule says how to read and set its replicas",
        ]
    );
}

#[test]
fn it_fails_on_a_rule_that_the_hub_would_refuse_or_that_fails_on_the_object() {
    let failure = |customizations: Value| {
        let spec = json!({"target": {"apiVersion": "apps/v1", "kind": "Deployment"}, "customizations": customizations});
        let kind = "ResourceInterpreterCustomization";
        let rule = object("config.karmada.io/v1alpha1", kind, "", "mine", json!({"spec": spec}));
        interpret("-f -", &list_of(&[rule, deployment("shop", "web", 1)])).unwrap_err()
    };
    let health = |source| json!({"healthInterpretation": {"luaScript": source}});
    let failing = health("function InterpretHealth(o)\n  return o.status.ready\nend");
    assert_has(&failure(failing), "rule mine, InterpretHealth, line 2");
    assert_has(&failure(health("function Health(o) end")), "rule mine, InterpretHealth");
    let components = json!({"componentResource": {"luaScript": ""}});
    assert_has(&failure(components), "Towline does not support componentResource");
}
