//! Compresses only the messages that are worth it.
//!
//! gRPC marks each message as compressed or not, but tonic compresses all of a stream or none, and
//! sets up megabytes of tables for each, even for a heartbeat.

use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use prost::bytes::{Buf, BufMut, Bytes, BytesMut};
use tonic::body::Body;

const LEAST_BYTES: usize = 2048;
const LEVEL: i32 = 3;
/// A flag, and the length.
const PREFIX_BYTES: usize = 5;

/// Whether the caller of a request with these headers takes zstd.
pub fn accepts_zstd(headers: &HeaderMap) -> bool {
    let accepted = headers.get("grpc-accept-encoding").and_then(|value| value.to_str().ok());
    accepted.is_some_and(|accepted| accepted.split(',').any(|name| name.trim() == "zstd"))
}

/// For the body of a request or a response that tonic has encoded without compression.
pub fn compress(headers: &mut HeaderMap, body: Body) -> Body {
    headers.insert("grpc-encoding", HeaderValue::from_static("zstd"));
    Body::new(body.map_frame(|frame| frame.map_data(compress_large)))
}

/// tonic hands over whole messages only.
fn compress_large(mut messages: Bytes) -> Bytes {
    if messages.len() < LEAST_BYTES {
        return messages;
    }
    let mut packed = BytesMut::new();
    while let Some(length) = messages.get(1..PREFIX_BYTES).map(|mut length| length.get_u32()) {
        let whole = messages.split_to(messages.len().min(PREFIX_BYTES + length as usize));
        match compress_one(&whole[PREFIX_BYTES..]) {
            Some(smaller) => {
                packed.put_u8(1);
                packed.put_u32(smaller.len() as u32);
                packed.put_slice(&smaller);
            }
            None => packed.put_slice(&whole),
        }
    }
    packed.freeze()
}

/// `None` if the message is small, or would not shrink.
fn compress_one(message: &[u8]) -> Option<Vec<u8>> {
    if message.len() < LEAST_BYTES {
        return None;
    }
    zstd::bulk::compress(message, LEVEL).ok().filter(|smaller| smaller.len() < message.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_messages_that_go_together_only_the_large_ones_are_compressed() {
        let framed =
            |length: usize| [&[0][..], &(length as u32).to_be_bytes(), &vec![7; length]].concat();
        let mut sent = compress_large(
            [framed(0), framed(LEAST_BYTES), framed(LEAST_BYTES - 1)].concat().into(),
        );
        assert_eq!(sent.split_to(PREFIX_BYTES), framed(0));
        let (flag, length) = (sent.get_u8(), sent.get_u32());
        let large = zstd::bulk::decompress(&sent.split_to(length as usize), LEAST_BYTES).unwrap();
        assert_eq!((flag, large, sent), (1, vec![7; LEAST_BYTES], framed(LEAST_BYTES - 1).into()));
    }
}
