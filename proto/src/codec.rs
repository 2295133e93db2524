//! Counts a message's list entries before it is decoded.
//!
//! An empty entry is two bytes on the wire and hundreds in memory, so the limit on bytes alone would
//! let one message take a gigabyte.

use std::any::TypeId;
use std::marker::PhantomData;

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};
use tonic::Status;
use tonic::codec::{BufferSettings, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

use crate::limits::MAX_MESSAGE_ITEMS;
use crate::v1::AgentMessage;

const MAX_UNKNOWN_BYTES: usize = 16 << 10;

/// The fields of a message, by number, that are lists or lead to lists.
struct Shape(&'static [(u32, Field)]);

enum Field {
    One(Shape),
    List(Shape),
}

const PLAIN: Field = Field::List(Shape(&[]));
const FINDING: Field = Field::One(Shape(&[(1, PLAIN), (3, PLAIN)]));
const REPORT: Shape = Shape(&[(10, FINDING), (11, FINDING), (12, FINDING)]);
const APIS: Field = Field::One(Shape(&[(1, PLAIN)]));
const CAPACITY: Field = Field::One(Shape(&[(3, PLAIN), (4, PLAIN), (5, PLAIN)]));
const AGENT_MESSAGE: Shape = Shape(&[
    (1, Field::One(Shape(&[(2, PLAIN)]))),
    (2, Field::One(Shape(&[(1, PLAIN)]))),
    (3, Field::One(Shape(&[(1, Field::List(REPORT))]))),
    (5, Field::One(Shape(&[(2, PLAIN)]))),
    (6, Field::One(Shape(&[(1, APIS), (2, CAPACITY)]))),
]);

fn entries(mut bytes: &[u8], shape: &Shape) -> Result<usize, DecodeError> {
    let mut count = 0;
    while !bytes.is_empty() && !shape.0.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes)?;
        let start = bytes;
        skip_field(wire_type, number, &mut bytes, DecodeContext::default())?;
        let known = shape.0.iter().find(|(known, _)| *known == number);
        if let Some((_, field)) = known
            && wire_type == WireType::LengthDelimited
        {
            let mut inner = &start[..start.len() - bytes.len()];
            decode_varint(&mut inner)?;
            count += match field {
                Field::One(shape) => entries(inner, shape)?,
                Field::List(shape) => 1 + entries(inner, shape)?,
            };
        }
    }
    Ok(count)
}

/// Decodes one message. One from an agent is first checked against the limits on its lists.
pub fn decode<In: Message + Default + 'static>(bytes: &[u8]) -> Result<In, Status> {
    let malformed = |error: DecodeError| Status::invalid_argument(error.to_string());
    let from_agent = TypeId::of::<In>() == TypeId::of::<AgentMessage>();
    if from_agent && entries(bytes, &AGENT_MESSAGE).map_err(malformed)? > MAX_MESSAGE_ITEMS {
        return Err(Status::resource_exhausted(format!(
            "a message may hold at most {MAX_MESSAGE_ITEMS} list entries"
        )));
    }
    let message = In::decode(bytes).map_err(malformed)?;
    // The hub's limit on a cluster's bytes sees only what was understood.
    if from_agent && bytes.len() > 2 * message.encoded_len() + MAX_UNKNOWN_BYTES {
        return Err(Status::resource_exhausted(format!(
            "the fields that the hub does not know may take at most {MAX_UNKNOWN_BYTES} bytes more than those it knows"
        )));
    }
    Ok(message)
}

/// They grow as needed. Most links carry only heartbeats, and tonic would give each 24 KiB.
fn buffers() -> BufferSettings {
    let (first_size, sent_at_once) = (256, 32 << 10);
    BufferSettings::new(first_size, sent_at_once)
}

#[derive(Default)]
pub(crate) struct Codec<Out, In>(PhantomData<(Out, In)>);

impl<Out: Message + Default + 'static, In: Message + Default + 'static> tonic::codec::Codec
    for Codec<Out, In>
{
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out, In: Message + Default + 'static> Decoder for Codec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        decode(&buffer.copy_to_bytes(buffer.remaining())).map(Some)
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::agent_message::Body;
    use crate::v1::*;

    fn many<T: Clone + Default>(count: usize) -> Vec<T> {
        vec![T::default(); count]
    }

    fn reporting(report: Report) -> Body {
        Body::Reports(Reports { reports: vec![report] })
    }

    #[test]
    fn every_list_that_an_agent_sends_is_counted() {
        let finding =
            || Some(Finding { differences: many(2), managers: many(3), ..Finding::default() });
        let amounts = || [("cpu".to_owned(), "1".to_owned())].into();
        let capacity = Capacity {
            allocatable: amounts(),
            allocated: amounts(),
            allocating: amounts(),
            ..Capacity::default()
        };
        for (body, count) in [
            (Body::Hello(Hello { capabilities: many(7), ..Hello::default() }), 7),
            (Body::Inventory(Inventory { holdings: many(7), last: true }), 7),
            (Body::Orphans(Orphans { orphans: many(7), count: 9 }), 7),
            (
                Body::Survey(Survey {
                    apis: Some(Apis { kinds: many(4) }),
                    capacity: Some(capacity),
                }),
                7,
            ),
            (
                reporting(Report {
                    drift: finding(),
                    diff: finding(),
                    repaired: finding(),
                    ..Report::default()
                }),
                16,
            ),
        ] {
            let message = AgentMessage { body: Some(body) };
            assert_eq!(entries(&message.encode_to_vec(), &AGENT_MESSAGE), Ok(count), "{message:?}");
        }
    }

    #[test]
    fn a_message_is_refused_if_it_is_crowded_or_cut_short() {
        let encoded = |count| {
            AgentMessage { body: Some(Body::Reports(Reports { reports: many(count) })) }
                .encode_to_vec()
        };
        assert!(decode::<AgentMessage>(&encoded(MAX_MESSAGE_ITEMS)).is_ok());
        let refusal = decode::<AgentMessage>(&encoded(MAX_MESSAGE_ITEMS + 1)).unwrap_err();
        assert_eq!(refusal.code(), tonic::Code::ResourceExhausted);
        let whole = encoded(3);
        assert!((1..whole.len()).all(|end| decode::<AgentMessage>(&whole[..end]).is_err()));
    }

    #[test]
    fn unknown_fields_are_skipped_up_to_a_limit() {
        let with_unknown = |bytes| {
            let mut encoded = Vec::new();
            prost::encoding::bytes::encode(99, &vec![0u8; bytes], &mut encoded);
            decode::<AgentMessage>(&encoded).map_err(|refusal| refusal.code())
        };
        let known = Holding { order_digest: "d".repeat(MAX_UNKNOWN_BYTES), ..Holding::default() };
        let inventory = Inventory { holdings: vec![known; 4], last: true };
        let mut newer = AgentMessage { body: Some(Body::Inventory(inventory)) }.encode_to_vec();
        prost::encoding::bytes::encode(99, &vec![0u8; 4 * MAX_UNKNOWN_BYTES], &mut newer);
        assert!(decode::<AgentMessage>(&newer).is_ok());
        assert_eq!(with_unknown(1000), Ok(AgentMessage::default()));
        assert_eq!(with_unknown(MAX_UNKNOWN_BYTES), Err(tonic::Code::ResourceExhausted));
    }
}
