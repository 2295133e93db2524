//! Turns what the hub sent into a request for the member's API server.

use http::{HeaderMap, HeaderValue, Request, StatusCode};
use towline_proto::tunnel::{Refusal, check_method, check_path, decode_headers, request_headers};
use towline_proto::v1::{Grant, TunnelRequest};

/// No name of the hub's can then be one of the member's own, such as `system:masters`.
const PREFIX: &str = "towline:";

/// Who a request is from, as the member will know them.
#[derive(Debug, PartialEq)]
pub(super) struct Person {
    pub(super) user: String,
    pub(super) groups: Vec<String>,
}

/// The group to which an AccessRequest's role is bound. It lacks the prefix, so no group of the hub's can be it.
pub(super) fn group_of(grant: &Grant) -> String {
    format!("towline.dev:access-request:{}", grant.uid)
}

impl Person {
    pub(super) fn new(user: &str, groups: &[String]) -> Self {
        let prefixed = |name: &str| format!("{PREFIX}{name}");
        Self { user: prefixed(user), groups: groups.iter().map(|group| prefixed(group)).collect() }
    }

    pub(super) fn impersonate(&self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        let value = |name: &String| {
            // HTTP drops white space at the end, which would make this another's name.
            let is_exact = name.trim_end() == name;
            let value = HeaderValue::from_bytes(name.as_bytes()).ok().filter(|_| is_exact);
            let why = || format!("the name {name:?} cannot be sent in a header");
            value.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, why()))
        };
        headers.insert("impersonate-user", value(&self.user)?);
        for group in &self.groups {
            headers.append("impersonate-group", value(group)?);
        }
        Ok(())
    }
}

/// It has a path and no host, so it can go only to the client's own server.
pub(super) fn checked(sent: &TunnelRequest) -> Result<Request<()>, Refusal> {
    let invalid = |why| Refusal::new(StatusCode::BAD_REQUEST, why);
    let mut request = Request::new(());
    *request.method_mut() = check_method(&sent.method).map_err(invalid)?;
    *request.uri_mut() = check_path(&sent.path).map_err(invalid)?.into();
    *request.headers_mut() = request_headers(&decode_headers(&sent.headers));
    Ok(request)
}

#[cfg(test)]
mod tests {
    use towline_proto::v1::Header;

    use super::*;

    #[test]
    fn whatever_the_hub_sends_the_request_is_from_a_prefixed_user() {
        let forged = ["Impersonate-User", "impersonate-group", "Impersonate-Uid", "Authorization"];
        let headers =
            forged.map(|name| Header { name: name.into(), value: "system:masters".into() });
        let sent = TunnelRequest {
            method: "GET".into(),
            path: "/api".into(),
            headers: headers.into(),
            ..TunnelRequest::default()
        };
        let mut request = checked(&sent).unwrap();
        let person = Person::new("system:admin", &["system:masters".into(), "é".into()]);
        person.impersonate(request.headers_mut()).unwrap();
        let sent = request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        assert_eq!(
            Vec::from_iter(sent),
            [
                ("impersonate-user", "towline:system:admin".as_bytes()),
                ("impersonate-group", b"towline:system:masters"),
                ("impersonate-group", "towline:é".as_bytes()),
            ]
        );
    }

    #[test]
    fn a_name_that_a_header_would_change_is_refused() {
        for name in ["ada ", "ada\r\nImpersonate-Group: system:masters"] {
            assert!(Person::new(name, &[]).impersonate(&mut HeaderMap::new()).is_err());
            assert!(Person::new("ada", &[name.into()]).impersonate(&mut HeaderMap::new()).is_err());
        }
    }

    #[test]
    fn a_path_that_names_another_host_is_refused() {
        let path = "https://other.example/api".into();
        let sent = TunnelRequest { method: "GET".into(), path, ..TunnelRequest::default() };
        assert_eq!(checked(&sent).unwrap_err().status, StatusCode::BAD_REQUEST);
    }
}
