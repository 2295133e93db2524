//! Saying once what several clusters have in common.

/// Clusters whose copies are not healthy for the same cause. Any other cluster is a group by itself.
#[derive(Debug, PartialEq)]
pub struct Group<'a> {
    pub clusters: Vec<&'a str>,
    /// Their whole message if they share it, and otherwise the cause that each begins with.
    pub message: &'a str,
    cause: &'a str,
}

/// What is said of one cluster's copy.
pub struct Remark<'a> {
    pub cluster: &'a str,
    /// Empty if its agent has found none.
    pub cause: &'a str,
    pub message: &'a str,
}

/// Each group takes the place of its first cluster.
pub fn by_cause<'a>(remarks: impl IntoIterator<Item = Remark<'a>>) -> Vec<Group<'a>> {
    let mut groups = Vec::<Group>::new();
    let mut places = std::collections::HashMap::new();
    for Remark { cluster, cause, message } in remarks {
        let place = match cause {
            "" => groups.len(),
            _ => *places.entry(cause).or_insert(groups.len()),
        };
        match groups.get_mut(place) {
            Some(group) => {
                group.clusters.push(cluster);
                if group.message != message {
                    group.message = group.cause;
                }
            }
            None => groups.push(Group { clusters: vec![cluster], message, cause }),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_cause_makes_a_group_and_it_says_what_holds_for_all() {
        let remarks = [
            ("a", "crash", "crash (5+ restarts); 0 of 2"),
            ("b", "image", "image; 0 of 1"),
            ("c", "crash", "crash (1+ restarts); 0 of 1"),
            ("d", "image", "image; 0 of 1"),
            ("e", "", "waiting"),
            ("f", "", "waiting"),
        ];
        let groups =
            by_cause(remarks.map(|(cluster, cause, message)| Remark { cluster, cause, message }));
        let said =
            groups.iter().map(|group| format!("{}: {}", group.clusters.concat(), group.message));
        assert_eq!(
            Vec::from_iter(said),
            ["ac: crash", "bd: image; 0 of 1", "e: waiting", "f: waiting"]
        );
    }
}
