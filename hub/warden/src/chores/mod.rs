//! What the warden keeps doing, apart from answering reviews.

mod conversion;
mod muting;
mod namespaces;

use kube::Client;

use crate::mirror::Mirror;

pub(crate) async fn run(client: &Client) {
    let converted = Mirror::new();
    tokio::join!(
        muting::run(client),
        conversion::run(client, &converted),
        namespaces::run(client, &converted),
    );
}
