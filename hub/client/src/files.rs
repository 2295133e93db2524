//! Reads Kubernetes objects from files, folders and standard input.

use std::fs::DirEntry;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

const MAX_BYTES: usize = 16 << 20;
const MAX_OBJECTS: usize = 10_000;
const MAX_DEPTH: usize = 100;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_FOLDER_DEPTH: usize = 32;

/// An object with an API version, a kind and a name.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// As `file:line`.
    pub location: String,
    pub object: Value,
}

impl Document {
    pub fn api_version(&self) -> &str {
        text(&self.object["apiVersion"])
    }

    pub fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    /// Empty if the file states none.
    pub fn namespace(&self) -> &str {
        text(&self.object["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }
}

/// Empty for anything but a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether the subfolders of a folder are read too.
#[derive(Clone, Copy, PartialEq)]
pub enum Subfolders {
    Read,
    Skip,
}

/// `-` is standard input. Of a folder, the `.yaml`, `.yml` and `.json` files are read, in order of name.
pub fn read(paths: &[PathBuf], subfolders: Subfolders) -> Result<Vec<Document>> {
    let depth = if subfolders == Subfolders::Read { MAX_FOLDER_DEPTH } else { 0 };
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            list_folder(path, depth, &mut files)?;
        } else {
            files.push(path.clone());
        }
    }
    let mut documents = Vec::new();
    let mut bytes_left = MAX_BYTES;
    for path in files {
        let (name, source) = open(&path)?;
        let mut bytes = Vec::new();
        let read = source.take(bytes_left as u64 + 1).read_to_end(&mut bytes);
        read.with_context(|| format!("reading {name}"))?;
        bytes_left = bytes_left.checked_sub(bytes.len()).with_context(|| {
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

/// Returns the name by which errors call the file, and its content.
fn open(path: &Path) -> Result<(String, Box<dyn Read>)> {
    if path.as_os_str() == "-" {
        return Ok(("standard input".into(), Box::new(std::io::stdin())));
    }
    let file = std::fs::File::open(path).with_context(|| format!("opening {}", path.display()))?;
    Ok((path.display().to_string(), Box::new(file)))
}

fn list_folder(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    let reading = || format!("reading the folder {}", folder.display());
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries: Vec<DirEntry> = entries.with_context(reading)?;
    entries.sort_by_key(DirEntry::path);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if entry.file_type().with_context(reading)?.is_dir() && depth > 0 {
            list_folder(&path, depth - 1, files)?;
        } else if path.is_file() && matches!(extension, Some("yaml" | "yml" | "json")) {
            files.push(path);
        }
    }
    Ok(())
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Document>> {
    // A byte-order mark overrides the encoding that is named here.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let is_invalid = |c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER;
    if let Some(offset) = text.find(is_invalid) {
        let line = text[..offset].matches('\n').count() + 1;
        bail!(
            "{name}:{line}: this is not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8"
        );
    }
    let values = if text.trim_start().starts_with('{') { json_or_yaml(&text) } else { yaml(&text) };
    let values = values.map_err(|error| anyhow!("{name}:{}: {}", error.line, error.message))?;
    let mut documents = Vec::new();
    for (line, value) in values {
        flatten(format!("{name}:{line}"), value, &mut documents)?;
    }
    Ok(documents)
}

struct SyntaxError {
    line: u64,
    message: String,
}

/// Each value with the line on which it starts.
type Parsed = Result<Vec<(u64, Value)>, SyntaxError>;

/// YAML's flow style begins as JSON does. If neither parses, the parser that got further is believed.
fn json_or_yaml(text: &str) -> Parsed {
    json(text).or_else(|in_json| {
        yaml(text).map_err(|in_yaml| if in_yaml.line > in_json.line { in_yaml } else { in_json })
    })
}

fn json(text: &str) -> Parsed {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut values = Vec::new();
    let mut line = 1;
    let mut previous_start = 0;
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[previous_start..start].matches('\n').count() as u64;
        previous_start = start;
        let Some(parsed) = stream.next() else { return Ok(values) };
        let value = parsed.map_err(|error| SyntaxError {
            line: error.line() as u64,
            message: format!("invalid JSON: {error}"),
        })?;
        values.push((line, value));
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
        // kubectl reads both of these in this way.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        // A snippet could show a Secret.
        with_snippet: false,
    };
    let parsed = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options);
    let values = parsed.map_err(|error| SyntaxError {
        line: error.location().map_or(1, |location| location.line()),
        message: error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    })?;
    Ok(values.into_iter().map(|value| (value.referenced.line(), value.value)).collect())
}

/// Checks one parsed value and adds it to the documents. A List adds its items.
fn flatten(location: String, mut object: Value, documents: &mut Vec<Document>) -> Result<()> {
    if object.is_null() || object.as_object().is_some_and(|fields| fields.is_empty()) {
        return Ok(());
    }
    ensure!(
        object.is_object(),
        "{location}: this is not a Kubernetes object, which is a map with apiVersion, kind and metadata"
    );
    if let Some(kind) = text(&object["kind"]).strip_suffix("List").map(str::to_owned)
        && object.get("items").is_some()
        && !object["metadata"]["name"].is_string()
    {
        let items = match object["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => bail!("{location}: the items of a List must be a list"),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The API server's own lists name the kind only once.
            if !kind.is_empty()
                && let Some(fields) = item.as_object_mut()
            {
                fields.entry("kind").or_insert(kind.as_str().into());
                fields.entry("apiVersion").or_insert(object["apiVersion"].clone());
            }
            flatten(format!("{location}, item {}", index + 1), item, documents)?;
        }
        return Ok(());
    }
    for field in ["apiVersion", "kind", "metadata/name"] {
        let value = object.pointer(&format!("/{field}")).unwrap_or(&Value::Null);
        let field = field.replace('/', ".");
        ensure!(!value.is_null() && value != "", "{location}: {field} is missing");
        ensure!(value.is_string(), "{location}: {field} must be a string; put it in quotes");
    }
    let namespace = &object["metadata"]["namespace"];
    ensure!(
        namespace.is_null() || namespace.is_string(),
        "{location}: metadata.namespace must be a string; put it in quotes"
    );
    documents.push(Document { location, object });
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
