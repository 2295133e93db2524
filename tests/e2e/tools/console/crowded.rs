//! The console on a dozen clusters with similar names, in a wide window and on a phone.

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "crowd";
const SIZES: [(u32, u32); 2] = [(1280, 720), (390, 660)];
const SEARCH: &str = "input[type=search]";
const CLUSTER_FILTER: &str = "[aria-label='Filter clusters']";
/// Control-A, and then Backspace.
const CLEAR: &str = "\u{e009}a\u{e000}\u{e003}";

/// The words of a page that are spread over two lines. A hyphen or a slash ends a word.
const BROKEN_WORDS: &str = r"(() => {
  const texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\w+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
})()";

fn store(number: usize) -> String {
    format!("production-europe-west-store-{number}")
}

/// Adds nine clusters that have no agent, so the fleet is of no use afterwards.
pub(in crate::tools) fn check(fleet: &Fleet) {
    stock(fleet);
    let console = Console::start(&fleet.hub.kubeconfig, &["-n", NS]);
    let browser = Browser::start();
    for (width, height) in SIZES {
        browser.resize(width, height);
        the_first_screen_shows_states_and_whole_names(&browser, &console);
        no_page_breaks_a_word_or_is_too_wide(&browser, &console);
    }
    state_and_cluster_are_matched_on_one_copy(&browser, &console);
    the_search_takes_kind_and_name_and_steals_no_slash(&browser, &console);
    the_way_back_keeps_the_place_and_the_filters(&browser, &console);
    assert_eq!(browser.complaints(), json!([]));
}

fn stock(fleet: &Fleet) {
    let cluster = |number| {
        object("cluster.karmada.io/v1alpha1", "Cluster", "", &store(number), json!({"spec": {}}))
    };
    let own_policy = |name: &str, spec: Value| {
        let spec = with(selecting(&[deployment(NS, name, 1)]), spec);
        with(policy(NS, spec), json!({"metadata": {"name": name}}))
    };
    let everywhere = json!({"placement": {"clusterTolerations": [{"operator": "Exists"}]}});
    let mut objects = vec![
        namespace(NS),
        policy(
            NS,
            with(
                on(&BOTH),
                json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}]}),
            ),
        ),
        own_policy("lost", on(&["typo"])),
        own_policy("till", everywhere),
        deployment(NS, "lost", 1),
        deployment(NS, "till", 1),
        config_map(NS, "till"),
    ];
    objects.splice(0..0, [1, 10, 11, 12, 13, 14, 15, 16, 17].map(cluster));
    objects.extend((10..29).map(|number| config_map(NS, &format!("prices-{number}"))));
    fleet.hub.apply(&objects);
    fleet.hub.until(&binding(NS, "till-deployment"), |binding| {
        let summary = &binding["status"]["summary"];
        summary["targets"] == 12 && summary["ready"] == 3
    });
}

/// The text of what the selector finds, if all of that is in the window and nothing covers or cuts it.
fn in_sight(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].filter(found => {{
          const text = new Range();
          text.selectNodeContents(found);
          const box = text.getBoundingClientRect();
          const corners = [[box.left + 2, box.top + 2], [box.right - 2, box.bottom - 2]];
          return corners.every(([x, y]) => found.closest('[role]').contains(document.elementFromPoint(x, y)));
        }}).map(found => found.textContent)",
        json!(selector)
    )
}

fn the_first_screen_shows_states_and_whole_names(browser: &Browser, console: &Console) {
    browser.open(&console.page(""));
    browser.until_text(".tiles", "Workloads Ready\n20 of 22");
    browser.until(&format!("{}[0]", in_sight(".row .badge")), json!("∅Unscheduled"));
    let names = [1, 10, 11, 12].map(|number| format!("? {}", store(number)));
    browser.until(&format!("{}.slice(0, 4)", in_sight(".head a")), json!(names));
}

fn no_page_breaks_a_word_or_is_too_wide(browser: &Browser, console: &Console) {
    for (page, loaded) in [
        (format!("workload/apps/Deployment/{NS}/till"), "changed from"),
        (format!("cluster/{}", store(10)), "the agent has not connected yet"),
        (String::new(), "22 of 22 workloads"),
    ] {
        browser.open(&console.page(&page));
        browser.until_text("main", loaded);
        browser.until(BROKEN_WORDS, json!([]));
        let boxes = "[...document.querySelectorAll('html, .card')]";
        browser.until(
            &format!("{boxes}.some(box => box.scrollWidth > box.clientWidth)"),
            json!(false),
        );
    }
}

#[track_caller]
fn until_rows(browser: &Browser, kinds_and_names: &[&str]) {
    let rows = "[...document.querySelectorAll('.grid:not([hidden]) .row .lead > a')]";
    browser.until(&format!("{rows}.map(link => link.title)"), json!(kinds_and_names));
}

fn state_and_cluster_are_matched_on_one_copy(browser: &Browser, console: &Console) {
    let (workload, settings) = ("Deployment crowd/till", "ConfigMap crowd/till");
    for (filters, expected) in [
        ("state=Ready", &[settings][..]),
        ("state=Unreachable", &[workload]),
        ("state=Unreachable&clusters=member1", &[]),
        ("state=Ready&clusters=member1", &[workload, settings]),
        ("state=Ready&clusters=store", &[]),
        ("state=Not+Ready&clusters=store", &[workload]),
        ("state=Not+Ready&clusters=member3", &[]),
    ] {
        browser.open(&console.page(&format!("?q=till&{filters}")));
        until_rows(browser, expected);
    }
    browser.open(&console.page(&format!("?clusters={}", store(1))));
    browser.until("document.querySelectorAll('.head a').length", json!(1));
}

fn the_search_takes_kind_and_name_and_steals_no_slash(browser: &Browser, console: &Console) {
    browser.open(&console.page(""));
    for (search, expected) in [
        ("deployment/till", "Deployment crowd/till"),
        ("cm/till", "ConfigMap crowd/till"),
        ("deployments.apps/till", "Deployment crowd/till"),
        ("crowd/lost", "Deployment crowd/lost"),
    ] {
        browser.press(SEARCH, &format!("{CLEAR}{search}"));
        until_rows(browser, &[expected]);
    }
    browser.press(CLUSTER_FILTER, "example.com/site");
    assert_eq!(browser.evaluate("document.activeElement.value"), "example.com/site");
    browser.press("#theme", "/");
    assert_eq!(browser.evaluate("document.activeElement.value"), "crowd/lost");
}

fn the_way_back_keeps_the_place_and_the_filters(browser: &Browser, console: &Console) {
    let place = "[scrollY, document.querySelector('.grid')?.scrollTop, document.querySelector('.row a')?.title]";
    browser.open(&console.page(""));
    browser.press(SEARCH, "prices");
    browser.until_text(".legend", "19 of 22 workloads");
    browser.evaluate("[scrollTo(0, 400), document.querySelector('.grid').scrollTo(0, 112)]");
    let scrolled = json!([400, 112, "ConfigMap crowd/prices-12"]);
    browser.until(place, scrolled.clone());
    browser.click("[title='ConfigMap crowd/prices-15']");
    browser.until_text("[aria-label=Policies]", "Governs");
    assert_eq!(browser.evaluate("[scrollY, scrollTo(0, 300)][0]"), 0);

    browser.evaluate("history.back()");
    browser.until(place, scrolled);
    browser.evaluate("history.forward()");
    browser.until("[scrollY, document.title]", json!([300, "ConfigMap crowd/prices-15 · Towline"]));
    browser.click("[aria-label=Breadcrumb] a");
    browser.until_text(".legend", "19 of 22 workloads");
    assert_eq!(browser.evaluate("location.hash"), "#/?q=prices");
}
