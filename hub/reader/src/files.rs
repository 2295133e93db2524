//! Reading objects from files, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use crate::kinds::text;

const MAX_BYTES: usize = 16 << 20;
const MAX_OBJECTS: usize = 10_000;
const MAX_DEPTH: usize = 100;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_FOLDER_DEPTH: usize = 32;

/// An object with a kind and a name, and where it stands, as `file:line`.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    pub place: String,
    pub object: Value,
}

/// The API version, kind, namespace and name. What is missing is empty.
pub fn identity(object: &Value) -> [&str; 4] {
    ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
        .map(|field| object.pointer(field).map_or("", text))
}

/// `-` is standard input. Of a folder, the `.yaml`, `.yml` and `.json` files are read, in order of name.
pub fn read(paths: &[PathBuf], recursive: bool) -> anyhow::Result<Vec<Document>> {
    let (mut files, mut documents, mut room) = (Vec::new(), Vec::new(), MAX_BYTES);
    for path in paths {
        match path.is_dir() {
            true => gather(path, if recursive { MAX_FOLDER_DEPTH } else { 0 }, &mut files)?,
            false => files.push(path.clone()),
        }
    }
    for path in files {
        let (name, source): (_, Box<dyn Read>) = match path.to_str() {
            Some("-") => ("standard input".into(), Box::new(std::io::stdin())),
            _ => (
                path.display().to_string(),
                Box::new(
                    std::fs::File::open(&path)
                        .with_context(|| format!("opening {}", path.display()))?,
                ),
            ),
        };
        let mut bytes = Vec::new();
        source
            .take(room as u64 + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("reading {name}"))?;
        room = room.checked_sub(bytes.len()).with_context(|| {
            format!("{name}: the input is larger than {} MiB; preview it in parts", MAX_BYTES >> 20)
        })?;
        documents.extend(parse(&name, &bytes)?);
        ensure!(
            documents.len() <= MAX_OBJECTS,
            "{name}: the input has more than {MAX_OBJECTS} objects; preview it in parts"
        );
    }
    ensure!(
        !documents.is_empty(),
        "the input holds no object; give -f a YAML or JSON file, or a folder of them (-R reads its subfolders)"
    );
    Ok(documents)
}

fn gather(folder: &Path, levels: usize, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let entries = std::fs::read_dir(folder).and_then(|entries| {
        entries
            .map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir()))))
            .collect()
    });
    let mut entries: Vec<_> =
        entries.with_context(|| format!("reading the folder {}", folder.display()))?;
    entries.sort();
    for (path, is_folder) in entries {
        if is_folder && levels > 0 {
            gather(&path, levels - 1, files)?;
        } else if path.is_file()
            && path
                .extension()
                .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
        {
            files.push(path);
        }
    }
    Ok(())
}

fn line_at(text: &str, offset: usize) -> u64 {
    text[..offset].matches('\n').count() as u64 + 1
}

fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<Document>> {
    // This follows a byte-order mark.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(offset) =
        text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER)
    {
        bail!(
            "{name}:{}: this is not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8",
            line_at(&text, offset)
        );
    }
    // YAML's flow style begins as JSON does.
    let values = match text.trim_start().starts_with('{') {
        true => json(&text).or_else(|in_json| {
            yaml(&text).map_err(|in_yaml| if in_yaml.0 > in_json.0 { in_yaml } else { in_json })
        }),
        false => yaml(&text),
    };
    let mut documents = Vec::new();
    for (line, value) in values.map_err(|(line, why)| anyhow!("{name}:{line}: {why}"))? {
        flatten(format!("{name}:{line}"), value, &mut documents)?;
    }
    Ok(documents)
}

/// Each value, or the first error, with its line.
type Parsed = Result<Vec<(u64, Value)>, (u64, String)>;

fn json(text: &str) -> Parsed {
    let (mut stream, mut values, mut line, mut counted) =
        (serde_json::Deserializer::from_str(text).into_iter(), Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        (line, counted) = (line + line_at(&text[counted..], start - counted) - 1, start);
        match stream.next() {
            Some(Ok(value)) => values.push((line, value)),
            Some(Err(error)) => {
                return Err((error.line() as u64, format!("invalid JSON: {error}")));
            }
            None => return Ok(values),
        }
    }
}

fn yaml(text: &str) -> Parsed {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: 2 * MAX_OBJECTS,
            max_nodes: MAX_BYTES / 4,
            max_events: MAX_BYTES / 2,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        // As kubectl has them.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        // A snippet could show a Secret.
        with_snippet: false,
    };
    match serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options) {
        Ok(values) => {
            Ok(values.into_iter().map(|value| (value.referenced.line(), value.value)).collect())
        }
        Err(error) => Err((
            error.location().map_or(1, |place| place.line()),
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        )),
    }
}

fn flatten(place: String, mut object: Value, documents: &mut Vec<Document>) -> anyhow::Result<()> {
    if object.is_null() || object.as_object().is_some_and(|fields| fields.is_empty()) {
        return Ok(());
    }
    ensure!(
        object.is_object(),
        "{place}: this is not a Kubernetes object, which is a map with apiVersion, kind and metadata"
    );
    let list =
        object.get("items").and(text(&object["kind"]).strip_suffix("List")).map(str::to_owned);
    if let Some(kind) = list.filter(|_| !object["metadata"]["name"].is_string()) {
        let items = object["items"].take();
        ensure!(items.is_array() || items.is_null(), "{place}: the items of a List must be a list");
        for (index, mut item) in items.as_array().cloned().into_iter().flatten().enumerate() {
            // The API server's own lists name the kind only once.
            if let Some(fields) = item.as_object_mut().filter(|_| !kind.is_empty()) {
                fields.entry("kind").or_insert(kind.as_str().into());
                fields.entry("apiVersion").or_insert(object["apiVersion"].clone());
            }
            flatten(format!("{place}, item {}", index + 1), item, documents)?;
        }
        return Ok(());
    }
    for field in ["apiVersion", "kind", "metadata/name"] {
        let value = object.pointer(&format!("/{field}")).unwrap_or(&Value::Null);
        let fault = if value.is_null() || value == "" {
            "is missing"
        } else {
            "must be a string; put it in quotes"
        };
        ensure!(!text(value).is_empty(), "{place}: {} {fault}", field.replace('/', "."));
    }
    let namespace = &object["metadata"]["namespace"];
    ensure!(
        namespace.is_null() || namespace.is_string(),
        "{place}: metadata.namespace must be a string; put it in quotes"
    );
    documents.push(Document { place, object });
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PLAIN: &str =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    é\n    b\n";

    fn plain() -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "é\nb\n"}})
    }

    fn objects(bytes: impl AsRef<[u8]>) -> Vec<Value> {
        parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.object).collect()
    }

    fn error(bytes: impl AsRef<[u8]>) -> String {
        parse("f", bytes.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn an_object_is_the_same_however_it_is_saved() {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{PLAIN}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
        };
        let mut untyped = plain();
        untyped
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !["kind", "apiVersion"].contains(&name.as_str()));
        for saved in [
            PLAIN.into(),
            PLAIN.replace('\n', "\r\n").into(),
            format!("\u{feff}{PLAIN}").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            format!("---\n# Source: chart/templates/none.yaml\n---\n\n---\n# Source: a.yaml\n{PLAIN}...\n---\nnull\n").into(),
            format!("{:#}", plain()).replace("  ", "\t").into(),
            json!({"apiVersion": "v1", "kind": "List", "items": [plain()]}).to_string().into(),
            json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [untyped]}).to_string().into(),
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {}}}", plain()["data"]).into(),
        ] {
            assert_eq!(objects(&saved), [plain()], "{}", String::from_utf8_lossy(&saved));
        }
        assert_eq!(objects(format!("{0}\n{0}", plain())), [plain(), plain()]);
        assert_eq!(objects(format!("{0}\n---\n{0}", plain())), [plain(), plain()]);
        assert!(objects("# only a comment\n").is_empty());
    }

    #[test]
    fn scalars_and_anchors_mean_what_they_do_to_kubectl() {
        let read = objects(format!(
            "{PLAIN}x: &base {{mode: 0644, flag: yes, quoted: 'no', 80: a}}\nz: {{<<: *base, flag: 1, flag: 2}}\n"
        ));
        assert_eq!(read[0]["x"], json!({"mode": 420, "flag": true, "quoted": "no", "80": "a"}));
        assert_eq!((&read[0]["z"]["mode"], &read[0]["z"]["flag"]), (&json!(420), &json!(2)));
    }

    #[test]
    fn a_bad_file_is_named_with_line_and_cause() {
        for (input, start, cause) in [
            (format!("{PLAIN}---\nkind: Secret\n").into_bytes(), "f:9: ", "apiVersion is missing"),
            (format!("{PLAIN}---\n- a\n").into(), "f:9: ", "not a Kubernetes object"),
            (
                PLAIN.replace("name: a", "name: 12").into(),
                "f:1: ",
                "metadata.name must be a string",
            ),
            (format!("{PLAIN}key: hunter2: b\n").into(), "f:8: ", "mapping values"),
            (b"a: 1\nb: caf\xe9\n".into(), "f:2: ", "not UTF-8"),
            (
                format!("{}\n\n{{\"kind\": \"Secret\"}}", plain()).into(),
                "f:3: ",
                "apiVersion is missing",
            ),
            (b"{\"a\": 1,\n\"b\" 2 ]".into(), "f:2: ", "invalid JSON"),
        ] {
            let error = error(input);
            assert!(
                error.starts_with(start) && error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn nesting_and_aliases_are_bounded() {
        let laughs: String = (1..30)
            .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
            .collect();
        let wide = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), "*a,".repeat(40_000));
        for input in [
            format!("a0: &a0 x\n{laughs}"),
            wide,
            "- ".repeat(100_000),
            "[".repeat(100_000),
            "{\"a\":".repeat(100_000),
        ] {
            // The command reads on the main thread, whose stack is larger than a test's.
            let reading = std::thread::Builder::new().stack_size(8 << 20).spawn(|| error(input));
            let error = reading.unwrap().join().unwrap();
            assert!(error.contains("limit") || error.contains("too "), "{error}");
        }
    }
}
