//! The check, run on small made-up crates.

use crate::cycles::{self, Cycle};
use crate::parse;

fn check(files: &[(&str, &str)]) -> Vec<Cycle> {
    let folder = tempfile::tempdir().expect("a folder");
    for (name, source) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        std::fs::write(path, source).expect("a file");
    }
    cycles::find(&parse::read_crate(&folder.path().join("lib.rs")).expect("a crate"))
}

/// Each cycle as its modules' names.
fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    check(files).iter().map(|cycle| cycle.modules.join(" ").replace("crate::", "")).collect()
}

/// The cycles of a crate in which `b` imports `a`, and `a` has this source.
fn cycles_if_a_is(source: &str) -> Vec<String> {
    cycles_in(&[
        ("lib.rs", "mod a; mod b; pub use b::{B as Renamed, run}; pub use b::*;"),
        ("a.rs", &format!("pub struct A; {source}")),
        (
            "b.rs",
            "use crate::a::A; pub struct B; pub const LIMIT: u8 = 1; pub fn run() {} generate!(Generated);",
        ),
    ])
}

#[test]
fn every_way_to_name_another_module_is_an_import() {
    for source in [
        "use crate::b::B;",
        "use super::b::{self};",
        "use crate::{b::{B as Other}};",
        "use crate::b::*;",
        "pub use crate::b::B;",
        "use crate::Renamed;",
        "use crate::LIMIT;",
        "use crate::b::Generated;",
        "use crate as root; fn f() { root::run() }",
        "use super::*; fn f() { run() }",
        "use super::*; fn f() { let run = run(); }",
        "use super::*; fn f(n: u8) { match n { LIMIT => {} _ => {} } }",
        "fn f() { use crate::b::B; }",
        "fn f() -> Vec<crate::b::B> {}",
        "fn f() { self::super::b::B::new(); }",
        "impl crate::b::B {}",
        "fn f() { format!(\"{}\", crate::b::LIMIT); }",
        "fn f() { vec![0..crate::LIMIT]; }",
        "fn f() { tokio::select! { _ = wait() => { super::b::run() } } }",
        "macro_rules! m { () => { $crate::b::run() } }",
        "struct S { #[arg(default_value_t = crate::b::LIMIT)] n: u8 }",
        "struct S { #[serde(default = \"crate::b::run\")] n: u8 }",
        "struct S { #[serde(with = \"crate::b\")] n: u8 }",
        "mod inline { use crate::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert_eq!(cycles_if_a_is(source), ["a b"], "{source}");
    }
}

#[test]
fn tests_comments_strings_and_namesakes_are_no_imports() {
    for source in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod in_a_file_that_is_never_read;",
        "#[cfg(test)] use crate::b::B;",
        "impl A { #[cfg(test)] fn f() { crate::b::run() } }",
        "/// See [`crate::b::B`].\nfn f() { println!(\"crate::b::B\"); } // crate::b::B",
        "use other::b; fn f() { b::run() }",
        "use super::*; fn f(run: u8) -> u8 { run }",
        "use super::*; fn f() { info!(run = 1, \"{}\", x.run()); }",
        "use super::*; fn run() {} fn f() { run() }",
        "use super::*; use other::run; fn f() { run() }",
    ] {
        assert_eq!(cycles_if_a_is(source), [""; 0], "{source}");
    }
}

#[test]
fn a_longer_cycle_is_reported_with_the_line_of_each_edge_and_without_bystanders() {
    let cycles = check(&[
        ("lib.rs", "mod a; mod b; mod c; mod d;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "\npub struct B(crate::c::C);"),
        ("c.rs", "\n\npub struct C(crate::a::A, crate::d::D);"),
        ("d.rs", "pub struct D;"),
    ]);
    let [cycle] = cycles.as_slice() else { panic!("{} cycles", cycles.len()) };
    assert_eq!(cycle.modules, ["crate::a", "crate::b", "crate::c"]);
    let printed = cycle.to_string();
    for place in ["a.rs:1: crate::b::B", "b.rs:2: crate::c::C", "c.rs:3: crate::a::A"] {
        assert!(printed.contains(place), "{printed}");
    }
    assert!(!printed.contains("d.rs"), "{printed}");
}

#[test]
fn folders_count_as_wholes_even_when_no_files_form_a_cycle() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "pub mod high; pub mod low;"),
        ("a/high.rs", "use crate::b::low::B;"),
        ("a/low.rs", "pub struct A;"),
        ("b.rs", "pub mod high; pub mod low;"),
        ("b/high.rs", "use crate::a::low::A;"),
        ("b/low.rs", "pub struct B;"),
    ]);
    assert_eq!(cycles, ["a b"]);
}

#[test]
fn a_cycle_inside_a_folder_is_found() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod a;"),
        ("a/mod.rs", "mod x; #[path = \"elsewhere.rs\"] mod y; pub use self::{x::X, y::Y};"),
        ("a/x.rs", "pub struct X(super::Y);"),
        ("a/elsewhere.rs", "pub struct Y(super::X);"),
    ]);
    assert_eq!(cycles, ["a::x a::y"]);
}

#[test]
fn a_parent_that_uses_its_child_may_not_be_used_by_it() {
    let with_parent =
        |parent| cycles_in(&[("lib.rs", parent), ("a.rs", "use crate::Shared; pub fn run() {}")]);
    assert_eq!(with_parent("mod a; struct Shared; fn f() { a::run() }"), ["crate a"]);
    assert_eq!(with_parent("mod a; struct Shared; use a::run;"), ["crate a"]);
    assert_eq!(with_parent("mod a; struct Shared; pub use a::run; fn f() { run() }"), ["crate a"]);
    assert_eq!(with_parent("mod a; struct Shared; pub use a::run;"), [""; 0]);
    assert_eq!(with_parent("mod a; use other::Shared; fn f() { a::run() }"), [""; 0]);
}

#[test]
fn a_function_may_share_its_modules_name() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod plan; mod user; pub use plan::plan;"),
        ("plan.rs", "pub fn plan(_: crate::user::User) {}"),
        ("user.rs", "pub struct User; fn f() { crate::plan(User) }"),
    ]);
    assert_eq!(cycles, ["plan user"]);
}

#[test]
fn a_layered_crate_passes() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod model; mod server; pub use model::*; pub fn run() { server::serve() }"),
        ("model/mod.rs", "mod id; mod plan; pub use id::Id; pub use plan::*;"),
        ("model/id.rs", "pub struct Id;"),
        ("model/plan.rs", "use super::*; pub struct Plan(Id);"),
        (
            "server/mod.rs",
            "mod handler; use crate::Plan; pub(crate) fn serve() { handler::handle() }",
        ),
        ("server/handler.rs", "use super::Plan; pub(super) fn handle() { crate::Id; }"),
    ]);
    assert_eq!(cycles, [""; 0]);
}

#[test]
fn a_name_is_found_among_many_globs() {
    let child = |n| format!("mod m{n} {{ pub struct S{n}; }} pub use self::m{n}::*;");
    let children: String = (0..30).map(child).collect();
    let b = format!("use crate::a::A; {children}");
    let files =
        [("lib.rs", "mod a; mod b;"), ("a.rs", "pub struct A(crate::b::S29);"), ("b.rs", &b)];
    assert_eq!(cycles_in(&files), ["a b"]);
}
