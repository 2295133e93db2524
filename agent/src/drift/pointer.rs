//! JSON pointers as lists of steps.

pub(super) fn parse(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

pub(super) fn format(steps: &[String]) -> String {
    steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

pub(super) fn child(steps: &[String], step: impl ToString) -> Vec<String> {
    steps.iter().cloned().chain([step.to_string()]).collect()
}
