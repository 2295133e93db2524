//! JSON pointers (RFC 6901) as lists of steps.
//!
//! Users write pointers by hand, so a `~` that starts no escape is read as itself. The `jsonptr`
//! crate refuses such a pointer.

/// The steps of a pointer. Anything before the first `/` is dropped.
pub fn parse(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// The pointer that has these steps.
pub fn format(steps: &[String]) -> String {
    steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

/// `steps`, and one more.
pub fn child(steps: &[String], step: impl ToString) -> Vec<String> {
    steps.iter().cloned().chain([step.to_string()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_survive_a_round_trip_and_a_stray_tilde_is_itself() {
        let steps = ["a/b", "~1", ""].map(String::from);
        assert_eq!(format(&steps), "/a~1b/~01/");
        assert_eq!(parse("/a~1b/~01/"), steps);
        assert_eq!(parse("/a~b"), ["a~b"]);
        assert!(parse("").is_empty());
    }
}
