use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;

use super::*;

/// The header of an Arm program with no segments, and so with no loader.
fn arm_program() -> Vec<u8> {
    let mut header = vec![0; 64];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    header[18] = 183;
    header
}

fn files_in(archive: impl Read) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        assert_eq!((entry.header().mtime().unwrap(), entry.header().uid().unwrap()), (0, 0));
        entry.read_to_end(&mut content).unwrap();
        if entry.header().entry_type().is_file() {
            files.insert(entry.path().unwrap().display().to_string(), content);
        }
    }
    files
}

#[test]
fn the_agents_image_holds_only_its_program_and_does_not_depend_on_where_it_was_packed() {
    let [first, second] = [(); 2].map(|()| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("towline-agent"), arm_program()).unwrap();
        let ([_, agent], path) = (Image::hub_and_agent(folder.path()), folder.path().join("out"));
        agent.write(&path, Packing::Compressed).unwrap();
        fs::read(path).unwrap()
    });
    assert_eq!(first, second);

    let files = files_in(&first[..]);
    let blob = |descriptor: &Value| {
        let hash = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
        let blob = &files[&format!("blobs/sha256/{hash}")][..];
        assert_eq!((sha256(blob).as_str(), &json!(blob.len())), (hash, &descriptor["size"]));
        blob
    };
    let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap();
    let manifest = parse(blob(&parse(&files["index.json"])["manifests"][0]));
    let config = parse(blob(&manifest["config"]));
    assert_eq!(config["architecture"], "arm64");
    assert_eq!(config["config"]["User"], "65532:65532");
    assert_eq!(config["config"]["Entrypoint"], json!(["/usr/local/bin/towline-agent"]));
    let layer = files_in(GzDecoder::new(blob(&manifest["layers"][0])));
    assert_eq!(layer, [("usr/local/bin/towline-agent".into(), arm_program())].into());
}

#[test]
fn a_program_that_cannot_run_on_an_empty_base_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out");
    for (file, cause) in [
        ("/usr/bin/env", "/usr/bin/env is not statically linked"),
        (concat!(env!("CARGO_MANIFEST_DIR"), "/build"), "it is not a Linux program"),
    ] {
        let error =
            Image::of("a:1", "a", file.as_ref()).write(&output, Packing::Plain).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
        assert!(!output.exists());
    }
}
