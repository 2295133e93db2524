//! Planning, diffing and hashing, with no I/O.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, from_value, json};
use towline_agent::drift::{OwnFields, Sides, content, finding};
use towline_plan::model::{Member, Situation, Template};
use towline_plan::placement::plan;

fn deployment(variables: usize) -> Value {
    let env: Vec<_> = (0..variables)
        .map(|number| json!({"name": format!("SETTING_{number}"), "value": "on"}))
        .collect();
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1", "env": env}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "cart"},
        "spec": {"replicas": 10_000, "template": {"spec": pod}},
    })
}

/// A template that the last of the policies divides among all the clusters.
fn situation(clusters: usize, policies: usize) -> Situation {
    let template = Template::new(deployment(20));
    let policy = |number| {
        let name = if number == policies { "cart".into() } else { format!("other-{number}") };
        let spec = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}],
            "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}},
        });
        from_value(json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec})).unwrap()
    };
    Situation {
        key: template.key().clone(),
        versions: vec![template.into()],
        policies: (1..=policies).map(policy).collect(),
        fleet: Arc::new(
            (0..clusters).map(|number| (format!("cluster-{number}"), Member::default())).collect(),
        ),
        ..Situation::default()
    }
}

fn planning(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("planning");
    for size in [10, 100, 1000, 10_000] {
        for (axis, situation) in
            [("clusters", situation(size, 1)), ("policies", situation(2, size))]
        {
            assert_eq!(plan(&situation).works.len(), situation.fleet.len());
            group.bench_function(BenchmarkId::new(axis, size), |bencher| {
                bencher.iter(|| plan(black_box(&situation)))
            });
        }
    }
}

fn diffing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("diffing");
    for size in [10, 100, 1000] {
        let (manifest, mut live) = (deployment(size), deployment(size));
        live["spec"]["template"]["spec"]["containers"][0]["env"][size / 2]["value"] = "off".into();
        let diff = || {
            let current = content(black_box(&live));
            let manifest = &content(&manifest);
            let sides = Sides {
                live: &current,
                manifest,
                baseline: Some(manifest),
                proposed: Some(manifest),
            };
            finding(&live, &current, &sides.target(), OwnFields::Compare)
        };
        assert_eq!(diff().unwrap().differences.len(), 1);
        group.bench_function(BenchmarkId::new("variables", size), |bencher| bencher.iter(diff));
    }
}

fn hashing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("hashing");
    for size in [20, 2000] {
        let (object, json) = (deployment(size), deployment(size).to_string());
        group.throughput(Throughput::Bytes(json.len() as u64));
        group.bench_function(BenchmarkId::new("manifest", json.len()), |bencher| {
            bencher.iter(|| towline_proto::ManifestId::of(black_box(json.as_bytes())));
        });
        group.bench_function(BenchmarkId::new("template", json.len()), |bencher| {
            bencher.iter(|| Template::new(black_box(object.clone())));
        });
    }
}

criterion_group!(benches, planning, diffing, hashing);
criterion_main!(benches);
