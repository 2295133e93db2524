//! Puts the members' answers together, and says what is missing.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::answer::{Answer, Column, Found, Row, Wanted};

/// Says which cluster a printed object is from. It is stored nowhere.
const CLUSTER_ANNOTATION: &str = "towline.dev/from-cluster";

#[derive(Debug, Default)]
pub struct Listing {
    /// One for each kind, in the order in which they were asked for.
    pub sections: Vec<Section>,
    pub unanswered: Vec<Unanswered>,
    /// Each kind that only some clusters serve, with those that do not.
    pub lacking: Vec<(String, Vec<String>)>,
    /// The kinds and the names that none of the clusters that answered has.
    pub nowhere: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Unanswered {
    pub cluster: String,
    pub message: String,
}

/// The objects of one kind, by cluster.
#[derive(Debug)]
pub struct Section {
    /// Such as `deployment.apps`.
    pub kind: String,
    parts: Vec<(String, Found)>,
}

/// Each cluster has one answer for each thing that is wanted.
pub(super) fn merge(wanted: &[Wanted], answers: BTreeMap<String, Vec<Answer>>) -> Listing {
    let mut by_wanted: Vec<_> = wanted.iter().map(|_| Vec::new()).collect();
    for (cluster, answers) in answers {
        for (all, answer) in by_wanted.iter_mut().zip(answers) {
            all.push((cluster.clone(), answer));
        }
    }
    let mut listing = Listing::default();
    for (wanted, answers) in wanted.iter().zip(by_wanted) {
        listing.add(wanted, answers);
    }
    listing
}

impl Listing {
    fn add(&mut self, wanted: &Wanted, answers: Vec<(String, Answer)>) {
        let found = answers.iter().filter_map(|(_, answer)| match answer {
            Answer::Found(found) => Some(found),
            _ => None,
        });
        let groups: Vec<_> = found.clone().map(|found| found.group.clone()).collect();
        let has_rows = found.clone().any(|found| !found.rows.is_empty());
        let mut lacking = Vec::new();
        for (cluster, answer) in answers {
            match answer {
                Answer::Found(found) => self.add_found(cluster, found),
                Answer::Failed(message) => self.add_failure(cluster, message),
                Answer::NoSuchKind(down) => match down.iter().find(|down| groups.contains(down)) {
                    Some(group) => self.add_failure(cluster, format!("its API {group} is down")),
                    None => lacking.push(cluster),
                },
            }
        }

        let kind = wanted.kind.clone();
        if groups.is_empty() && !lacking.is_empty() {
            self.nowhere.push(format!("the kind {kind}"));
        } else if !lacking.is_empty() && self.lacking.iter().all(|(known, _)| *known != kind) {
            self.lacking.push((kind, lacking));
        }
        if let Some(name) = &wanted.name
            && !groups.is_empty()
            && !has_rows
        {
            self.nowhere.push(format!("{}/{name}", wanted.kind));
        }
    }

    fn add_found(&mut self, cluster: String, found: Found) {
        if found.rows.is_empty() {
            return;
        }
        let dot = if found.group.is_empty() { "" } else { "." };
        let kind = format!("{}{dot}{}", found.kind.to_lowercase(), found.group);
        match self.sections.iter_mut().find(|section| section.kind == kind) {
            Some(section) => section.parts.push((cluster, found)),
            None => self.sections.push(Section { kind, parts: vec![(cluster, found)] }),
        }
    }

    fn add_failure(&mut self, cluster: String, message: String) {
        let failure = Unanswered { cluster, message };
        if !self.unanswered.contains(&failure) {
            self.unanswered.push(failure);
        }
    }
}

impl Section {
    /// Each object's cluster and name.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().flat_map(|(cluster, found)| {
            found.rows.iter().map(|row| (cluster.as_str(), metadata(row, "name")))
        })
    }

    /// As kubectl prints them, without `managedFields`, and each marked with its cluster.
    pub fn into_objects(self) -> impl Iterator<Item = Value> {
        self.parts.into_iter().flat_map(|(cluster, found)| {
            found.rows.into_iter().map(move |row| marked(row.object, &cluster))
        })
    }

    /// The headings, and then a row for each object. Columns are matched by name, because clusters
    /// of different versions have different ones.
    pub fn table(&self, wide: bool, with_namespace: bool, with_kind: bool) -> Vec<Vec<String>> {
        let is_shown = |column: &&Column| wide || column.priority == 0;
        let mut headings = Vec::new();
        for (_, found) in &self.parts {
            for column in found.columns.iter().filter(is_shown) {
                let heading = column.name.to_uppercase();
                if !headings.contains(&heading) {
                    headings.push(heading);
                }
            }
        }
        // An API that makes no tables still has names.
        if !headings.iter().any(|heading| heading == "NAME")
            && self.parts.iter().any(|(_, found)| found.columns.is_empty())
        {
            headings.insert(0, "NAME".into());
        }
        let with_namespace = with_namespace && self.parts.iter().any(|(_, found)| found.namespaced);

        let start = ["CLUSTER"].into_iter().chain(with_namespace.then_some("NAMESPACE"));
        let mut table = vec![start.map(String::from).chain(headings.clone()).collect()];
        for (cluster, found) in &self.parts {
            let place = |heading: &String| {
                found.columns.iter().position(|column| column.name.to_uppercase() == *heading)
            };
            let places: Vec<_> = headings.iter().map(place).collect();
            for row in &found.rows {
                let mut cells = vec![cluster.clone()];
                cells.extend(with_namespace.then(|| metadata(row, "namespace").into()));
                for (heading, place) in headings.iter().zip(&places) {
                    let is_name = heading == "NAME";
                    let text = match place.and_then(|place| row.cells.get(place)) {
                        Some(Value::String(text)) => text.clone(),
                        None if is_name => metadata(row, "name").into(),
                        Some(Value::Null) | None => "<none>".into(),
                        Some(other) => other.to_string(),
                    };
                    let kind = &self.kind;
                    cells.push(if is_name && with_kind { format!("{kind}/{text}") } else { text });
                }
                table.push(cells);
            }
        }
        table
    }
}

fn metadata<'a>(row: &'a Row, field: &str) -> &'a str {
    row.object["metadata"][field].as_str().unwrap_or_default()
}

fn marked(mut object: Value, cluster: &str) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
        match metadata.get_mut("annotations") {
            Some(Value::Object(all)) => all.insert(CLUSTER_ANNOTATION.into(), cluster.into()),
            _ => metadata.insert("annotations".into(), json!({CLUSTER_ANNOTATION: cluster})),
        };
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One Widget named `a`. A column whose name ends in `+` is a wide one.
    fn found(columns: &[&str], cells: Value) -> Answer {
        let column = |name: &&str| Column {
            name: name.trim_end_matches('+').into(),
            priority: name.ends_with('+').into(),
        };
        let object = json!({"metadata": {"name": "a", "namespace": "shop", "managedFields": []}});
        Answer::Found(Found {
            group: "example.com".into(),
            kind: "Widget".into(),
            namespaced: true,
            columns: columns.iter().map(column).collect(),
            rows: vec![Row { cells: serde_json::from_value(cells).unwrap(), object }],
        })
    }

    fn merged<const N: usize>(name: Option<&str>, answers: [Answer; N]) -> Listing {
        let wanted = Wanted { kind: "wd".into(), name: name.map(Into::into) };
        let answers =
            answers.into_iter().zip(1..).map(|(answer, n)| (format!("m{n}"), vec![answer]));
        merge(&[wanted], answers.collect())
    }

    fn lines(table: Vec<Vec<String>>) -> Vec<String> {
        table.iter().map(|row| row.join(" ")).collect()
    }

    #[test]
    fn columns_are_matched_by_name() {
        let old = found(&["Name", "Age"], json!(["a", "1d"]));
        let new = found(&["Name", "Size", "Age", "Node+"], json!(["a", 3, "2d", null]));
        let listing = merged(None, [old, new, found(&[], json!([]))]);
        let [section] = &listing.sections[..] else { panic!("{listing:?}") };
        assert_eq!(
            lines(section.table(false, false, false)),
            ["CLUSTER NAME AGE SIZE", "m1 a 1d <none>", "m2 a 2d 3", "m3 a <none> <none>"]
        );
        let wide = lines(section.table(true, true, true));
        assert_eq!(wide[0], "CLUSTER NAMESPACE NAME AGE SIZE NODE");
        assert_eq!(wide[2], "m2 shop widget.example.com/a 2d 3 <none>");
    }

    #[test]
    fn a_cluster_that_lacks_the_kind_has_answered_unless_its_api_is_down() {
        let down = |group: &str| Answer::NoSuchKind(vec![group.into()]);
        let silent = Answer::Failed("silent".into());
        let answers = [found(&[], json!([])), down("metrics.k8s.io"), down("example.com"), silent];
        let listing = merged(None, answers);
        assert_eq!(listing.lacking, [("wd".to_owned(), vec!["m2".to_owned()])]);
        assert_eq!(Vec::from_iter(listing.unanswered.iter().map(|u| &u.cluster)), ["m3", "m4"]);
        assert!(listing.nowhere.is_empty());
    }

    #[test]
    fn only_a_cluster_that_answered_can_show_that_something_is_missing() {
        let empty = || Answer::Found(Found::default());
        assert_eq!(merged(None, [Answer::NoSuchKind(vec![])]).nowhere, ["the kind wd"]);
        assert_eq!(merged(Some("a"), [empty()]).nowhere, ["wd/a"]);
        assert!(merged(None, [empty()]).nowhere.is_empty());
        assert!(merged(Some("a"), [empty(), found(&[], json!([]))]).nowhere.is_empty());
        assert!(merged(Some("a"), [Answer::Failed("silent".into())]).nowhere.is_empty());
    }

    #[test]
    fn an_object_says_which_cluster_it_is_from() {
        let section = merged(None, [found(&[], json!([]))]).sections.remove(0);
        let annotations = json!({CLUSTER_ANNOTATION: "m1"});
        assert_eq!(
            Vec::from_iter(section.into_objects()),
            [json!({"metadata": {"name": "a", "namespace": "shop", "annotations": annotations}})]
        );
    }
}
