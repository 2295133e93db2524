//! Changing one part of an image's name.

use towline_api::overrides::{ImageComponent, ImageOverrider, Operator};

use super::site::Site;

/// A part that an image's name lacks is empty.
struct Parts {
    registry: String,
    repository: String,
    tag: String,
    digest: String,
}

impl Parts {
    fn of(image: &str) -> Self {
        let (named, digest) = image.split_once('@').unwrap_or((image, ""));
        let (registry, path) = match named.split_once('/') {
            Some((host, path)) if is_host(host) => (host, path),
            _ => ("", named),
        };
        let (repository, tag) = path.rsplit_once(':').unwrap_or((path, ""));
        Self {
            registry: registry.into(),
            repository: repository.into(),
            tag: tag.into(),
            digest: digest.into(),
        }
    }
}

/// No default registry or tag is filled in.
pub fn override_image(image: &str, overrider: &ImageOverrider) -> String {
    let Parts { mut registry, mut repository, mut tag, mut digest } = Parts::of(image);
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

/// The same with the cluster's values, which can change no other part than the overrider's own.
pub(super) fn override_image_for(
    site: &mut Site,
    image: &str,
    overrider: &ImageOverrider,
) -> Result<String, String> {
    if overrider.operator == Operator::Remove || !site.would_fill(&overrider.value) {
        return Ok(override_image(image, overrider));
    }
    let (part, punctuation) = match overrider.component {
        ImageComponent::Registry => ("registry", ".-:"),
        ImageComponent::Repository => ("repository", "._-/"),
        ImageComponent::Tag => ("tag", "._-"),
    };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    let value = site.fill_with_only(&overrider.value, is_allowed)?;
    if overrider.operator == Operator::Add && value.is_empty() {
        return Ok(image.into());
    }
    let result =
        override_image(image, &ImageOverrider { value: value.clone(), ..overrider.clone() });
    let (old, new) = (Parts::of(image), Parts::of(&result));
    let is_valid = match overrider.component {
        // One that is no host would be read as an account on Docker Hub.
        ImageComponent::Registry => {
            is_registry(&new.registry)
                && is_repository(&new.repository)
                && new.repository.ends_with(&old.repository)
        }
        ImageComponent::Repository => {
            new.registry == old.registry && is_repository(&new.repository)
        }
        // `override_image` ignores a tag that is not valid.
        ImageComponent::Tag if overrider.operator == Operator::Add => result != image,
        ImageComponent::Tag => is_tag(&value) || is_digest(&value),
    };
    if !is_valid {
        return Err(format!("on this cluster, the result is not valid as an image's {part}"));
    }
    Ok(result)
}

fn is_registry(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "443"));
    host.split('.').all(has_plain_ends) && port.parse::<u16>().is_ok()
}

fn is_repository(text: &str) -> bool {
    text.split('/').all(has_plain_ends)
        && !text.contains(|c: char| c == ':' || c.is_ascii_uppercase())
}

fn has_plain_ends(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain)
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
