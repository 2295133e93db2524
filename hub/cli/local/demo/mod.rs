//! `towline demo`: the script. It really runs each command that it prints, and checks what it claims.

mod driver;

use anyhow::{Context, ensure};
use tokio::time::Instant;
use towline_api::binding::Binding;
use towline_explain::overview::{Placement, State, copies};
use towline_sandbox::{Sandbox, Shape};

use self::driver::{Driver, Exit};
use super::sandbox::{default_shape, print_instructions};
use crate::terminal::say;

const FILES: [(&str, &str); 3] = [
    ("shop.yaml", include_str!("../../../../deploy/examples/shop.yaml")),
    ("till.yaml", include_str!("till.yaml")),
    ("till-bad.yaml", include_str!("till-bad.yaml")),
];
const MEMBERS: [&str; 2] = ["member1", "member2"];
const TIMERS: [&str; 3] =
    ["--heartbeat-interval=1s", "--heartbeat-grace=5s", "--eviction-toleration=2s"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Leave the fleet running afterwards
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let began = Instant::now();
    let folder = tempfile::TempDir::with_prefix("towline-demo-");
    let folder = folder.context("creating a temporary folder")?;
    let shape = Shape { hub_args: TIMERS.map(Into::into).into(), ..default_shape(MEMBERS.len())? };
    say("# Starting a hub and two members, each with a real Kubernetes API server.");
    say("# The kubelets are stand-ins: pods are reported Running, but no container runs.");
    let (sandbox, guard) = Sandbox::up(folder.path(), &shape).await?;
    for (name, content) in FILES {
        std::fs::write(sandbox.dir().join(name), content)?;
    }
    let demo = &mut Driver::new(&sandbox).await?;
    place(demo).await?;
    update(demo).await?;
    drift(demo).await?;
    bad_image(demo).await?;
    release(demo).await?;
    outage(demo).await?;
    delete(demo).await?;

    if options.keep {
        guard.keep()?;
        let _ = folder.keep();
        say("");
        print_instructions(&sandbox, &shape);
    } else {
        sandbox.down()?;
        let seconds = began.elapsed().as_secs();
        say(format_args!("\n# The fleet is gone again. That took {seconds} s."));
    }
    Ok(())
}

async fn place(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say("\n# Each member's agent has dialled out to the hub and joined.");
    demo.show("hub", "get clusters").await?;

    say("\n# Place a Deployment of three replicas, divided two to one, and its ConfigMap.");
    demo.show("hub", "apply -f shop.yaml").await?;
    demo.follow_until_ready().await?;
    demo.show("hub", "-n shop get resourcebindings").await?;
    for (member, replicas) in MEMBERS.into_iter().zip([2, 1]) {
        demo.show(member, "-n shop get deployment/cart configmap/cart").await?;
        let ready = &demo.deployment_on(member).await?["status"]["readyReplicas"];
        ensure!(*ready == replicas, "{member} has {ready} ready replicas, not {replicas}");
    }
    Ok(())
}

async fn update(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say(
        "\n# Change the image. The binding is Ready again only when every member has rolled it out.",
    );
    demo.show("hub", "-n shop set image deployment/cart cart=example.com/cart:v2").await?;
    demo.follow_until_ready().await?;
    for member in MEMBERS {
        let deployment = demo.deployment_on(member).await?;
        let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
        let is_updated = *image == "example.com/cart:v2";
        ensure!(is_updated, "{member} runs {image}, though the binding is Ready");
    }
    demo.show("member2", "-n shop get deployment/cart -o wide").await
}

async fn drift(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say(
        "\n# Someone changes a member by hand. Its agent puts that right, and the hub says what it was.",
    );
    demo.show("member1", "-n shop set image deployment/cart cart=example.com/cart:hotfix").await?;
    let events = "-n shop get events --field-selector reason=DriftRepaired -o custom-columns=MESSAGE:.message";
    demo.wait_for(events, "cart:hotfix").await?;
    demo.show("hub", events).await
}

async fn bad_image(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say("\n# Roll changes out one cluster at a time. A bad image then stops at the first.");
    demo.show("hub", r#"-n shop patch pp/cart --type=merge -p {"spec":{"towline":{"rollout":{"maxUnavailable":1}}}}"#).await?;
    demo.follow_until_ready().await?;
    demo.show("hub", "-n shop set image deployment/cart cart=example.com/cart:broken").await?;
    let is_halted = |binding: &Binding| {
        Placement::of(binding).outlook.state == State::Unhealthy
            && copies(binding).values().any(|copy| copy.state == State::Waiting)
            && copies(binding).values().any(|copy| !copy.cause.is_empty())
    };
    demo.follow(|binding| binding.is_some_and(is_halted)).await?;
    demo.show("member2", "-n shop get deployment/cart -o wide").await?;
    let spec = demo.deployment_on("member2").await?["spec"].to_string();
    ensure!(!spec.contains("broken"), "the bad image reached member2");
    demo.show("hub", "-n shop set image deployment/cart cart=example.com/cart:v2").await?;
    demo.follow_until_ready().await
}

async fn release(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say(
        "\n# With stages, a whole application is one release: to a canary, and after approval, to all.",
    );
    demo.show("hub", "apply -f till.yaml").await?;
    let stages = "-n till get releases -o jsonpath={.items[*].status.stages[*].state}";
    demo.wait_for(stages, "WaitingForApproval").await?;
    demo.towline("rollout status pp/till -n till --watch=false", Exit::Failure).await?;
    let vat = "-n till get configmap/till --ignore-not-found -o jsonpath={.data.vat}";
    let (early, _) = demo.kubectl("member2", vat).await?;
    ensure!(early.is_empty(), "member2 got the release before its approval");
    demo.towline("rollout approve pp/till -n till", Exit::Success).await?;
    demo.towline("rollout status pp/till -n till", Exit::Success).await?;

    say(
        "\n# The next release has a good change and a typo. The canary refuses it, and all of it goes back.",
    );
    demo.show("hub", "apply -f till-bad.yaml").await?;
    demo.towline("rollout status pp/till -n till", Exit::Failure).await?;
    demo.towline("rollout history pp/till -n till", Exit::Success).await?;
    for member in MEMBERS {
        demo.wait_on(member, vat, "19").await?;
    }
    demo.show("member1", "-n till get configmap/till -o jsonpath={.data}").await
}

async fn outage(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say(format_args!("\n# Cut member2 off. This hub's timers are short: {}", TIMERS.join(" ")));
    let uid = "-n shop get configmap/cart -o custom-columns=NAME:.metadata.name,UID:.metadata.uid";
    let before = demo.kubectl("member2", uid).await?;
    say("$ towline sandbox stop member2-agent");
    demo.sandbox.stop("member2-agent")?;
    demo.follow_until_ready().await?;

    say(
        "\n# Its share of the Deployment has moved. The ConfigMap has nowhere else to go, so it stays.",
    );
    demo.show("member1", "-n shop get deployment/cart").await?;
    let events = "-n shop get events --field-selector reason=EvictionStarted -o custom-columns=MESSAGE:.message";
    demo.wait_for(events, "member2").await?;
    demo.show("hub", events).await?;
    let condition = r#"-n shop get resourcebinding/cart-configmap -o jsonpath={.status.conditions[?(@.type=="EvictionSuppressed")]"#;
    demo.wait_for(&format!("{condition}.status}}"), "True").await?;
    demo.show("hub", &format!("{condition}.message}}")).await?;

    say("\n# member2 returns. It removes the share that moved, and still has the same ConfigMap.");
    say("$ towline sandbox start member2-agent");
    demo.sandbox.start("member2-agent").await?;
    let is_evicted = |binding: &Binding| binding.spec.graceful_eviction_tasks.is_empty();
    demo.follow(|binding| binding.is_some_and(is_evicted)).await?;
    let both = "-n shop get deployments,configmaps --field-selector metadata.name=cart";
    demo.show("member2", both).await?;
    ensure!(demo.kubectl("member2", uid).await? == before, "member2's ConfigMap was replaced");
    Ok(())
}

async fn delete(demo: &mut Driver<'_>) -> anyhow::Result<()> {
    say("\n# Delete it on the hub. That is the order to remove the copies.");
    demo.show("hub", "-n shop delete deployment/cart configmap/cart").await?;
    demo.follow(|binding| binding.is_none()).await?;
    for member in MEMBERS {
        demo.show(member, "-n shop get deployments").await?;
        let is_gone = demo.deployment_on(member).await?.is_null();
        ensure!(is_gone, "{member} still has the Deployment");
    }
    Ok(())
}
