//! The manual's own commands, for tests to run.

/// The `sh` blocks under a heading of a page in `docs`, up to the next heading.
#[track_caller]
pub(crate) fn commands_under<const N: usize>(page: &str, heading: &str) -> [String; N] {
    let page = std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR")));
    let page = page.unwrap();
    let (_, section) = page.split_once(&format!("# {heading}\n")).expect("the heading exists");
    let section = section.split("\n##").next().unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    Vec::from_iter(blocks.map(String::from)).try_into().expect("the test runs every block")
}
