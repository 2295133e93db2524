//! Changing one part of an image's name.

use towline_api::overrides::{ImageComponent, ImageOverrider, Operator};

/// No default registry or tag is filled in.
pub fn override_image(image: &str, overrider: &ImageOverrider) -> String {
    let (named, digest) = image.split_once('@').unwrap_or((image, ""));
    let mut digest = digest.to_owned();
    let (mut registry, path) = match named.split_once('/') {
        Some((host, path)) if is_host(host) => (host.to_owned(), path),
        _ => (String::new(), named),
    };
    let (repository, tag) = path.rsplit_once(':').unwrap_or((path, ""));
    let (mut repository, mut tag) = (repository.to_owned(), tag.to_owned());

    let changed = |part: &str| match overrider.operator {
        Operator::Add => format!("{part}{}", overrider.value),
        Operator::Remove => String::new(),
        Operator::Replace => overrider.value.clone(),
    };
    match overrider.component {
        ImageComponent::Registry => registry = changed(&registry),
        ImageComponent::Repository => repository = changed(&repository),
        // A digest that stayed would pin the old image under the new tag.
        ImageComponent::Tag => match changed(if tag.is_empty() { &digest } else { &tag }) {
            new if overrider.operator == Operator::Remove || is_tag(&new) => {
                (tag, digest) = (new, String::new())
            }
            new if is_digest(&new) => (tag, digest) = (String::new(), new),
            _ => {}
        },
    }
    let part = |before: &str, part: String, after: &str| {
        if part.is_empty() { part } else { format!("{before}{part}{after}") }
    };
    [part("", registry, "/"), repository, part(":", tag, ""), part("@", digest, "")].concat()
}

/// A repository's name has no capitals, so a first part with one is a host.
fn is_host(text: &str) -> bool {
    text == "localhost" || text.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

fn is_tag(text: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_alphanumeric() || b"_.-".contains(&b);
    (1..=128).contains(&text.len()) && text.bytes().all(allowed) && !text.starts_with(['.', '-'])
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        is_tag(algorithm) && hex.len() >= 32 && hex.bytes().all(|b| b.is_ascii_hexdigit())
    })
}
