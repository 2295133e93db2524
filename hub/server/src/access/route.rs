//! What a path asks for. The API server has authorised the cluster or namespace that it read from the same path.

use http::{StatusCode, Uri};
use towline_api::access::{GROUP, VERSION};
use towline_api::view::VIEWS;
use towline_plan::model::is_label;
use towline_proto::tunnel::{Refusal, check_path};

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    Groups,
    Group,
    Resources,
    OpenApi,
    View {
        namespace: String,
    },
    /// The path is the member's own, with the query.
    Member {
        cluster: String,
        path: String,
    },
}

pub(super) fn route(uri: &Uri) -> Result<Route, Refusal> {
    let parts: Vec<_> = uri.path().splitn(8, '/').collect();
    match parts[..] {
        ["", "openapi", "v2"] => Ok(Route::OpenApi),
        ["", "apis"] => Ok(Route::Groups),
        ["", "apis", GROUP] => Ok(Route::Group),
        ["", "apis", GROUP, VERSION] => Ok(Route::Resources),
        ["", "apis", GROUP, VERSION, "clusters", cluster, "proxy", ref rest @ ..]
            if is_label(cluster) =>
        {
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            let path = format!("/{}{query}", rest.concat());
            check_path(&path).map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why))?;
            Ok(Route::Member { cluster: cluster.into(), path })
        }
        ["", "apis", GROUP, VERSION, "namespaces", namespace, VIEWS] if is_label(namespace) => {
            Ok(Route::View { namespace: namespace.into() })
        }
        _ => Err(Refusal::new(
            StatusCode::NOT_FOUND,
            format!("{GROUP} serves only clusters/NAME/proxy and namespaces/NAME/{VIEWS}"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routed(rest: &str) -> Result<Route, u16> {
        let uri = format!("/apis/access.towline.dev/v1alpha1{rest}").parse().unwrap();
        route(&uri).map_err(|refusal| refusal.status.as_u16())
    }

    #[test]
    fn only_the_path_that_was_authorised_for_a_cluster_leads_to_it() {
        let east = |path: &str| Ok(Route::Member { cluster: "east".into(), path: path.into() });
        assert_eq!(routed(""), Ok(Route::Resources));
        assert_eq!(routed("/clusters/east/proxy"), east("/"));
        assert_eq!(
            routed("/clusters/east/proxy/api/v1/pods?watch=1"),
            east("/api/v1/pods?watch=1")
        );
        assert_eq!(
            routed("/namespaces/shop/views?watch=1"),
            Ok(Route::View { namespace: "shop".into() })
        );
        for (rest, status) in [
            ("/views", 404),
            ("/namespaces/shop/views/../../bank/views", 404),
            ("/namespaces/sh%6fp/views", 404),
            ("/clusters/east/proxy/../../west/proxy/api", 400),
            ("/clusters/east/proxy//other.example/", 400),
            ("/clusters/east/proxyx/api", 404),
            ("/clusters/east/status/proxy/api", 404),
            ("/clusters/e%61st/proxy/api", 404),
            ("/clusters//proxy/api", 404),
            ("/namespaces/mine/clusters/east/proxy/api", 404),
            ("/watch/clusters/east/proxy/api", 404),
        ] {
            assert_eq!(routed(rest), Err(status), "{rest}");
        }
    }
}
