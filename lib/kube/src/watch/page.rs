//! Reads one page of a list an object at a time. A page of large objects would not fit in memory.

use futures::{AsyncRead, AsyncReadExt};
use kube::core::ListMeta;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::api::ApiError;

const READ_BYTES: usize = 64 << 10;
/// Far more than an API server stores for one object, even once it is escaped as JSON.
const MAX_OBJECT_BYTES: usize = 32 << 20;

/// Passes on each item, and returns the list's metadata.
pub(super) async fn read<K: DeserializeOwned>(
    body: impl AsyncRead + Unpin,
    mut on_object: impl FnMut(K),
) -> Result<ListMeta, ApiError> {
    let mut json = Json { body, buffer: Vec::new(), start: 0 };
    let mut metadata = ListMeta::default();
    json.expect(b'{').await?;
    loop {
        let field: String = json.value().await?;
        json.expect(b':').await?;
        if field == "items" && json.skip(b'[').await? {
            while !json.skip(b']').await? {
                on_object(json.value().await?);
                json.skip(b',').await?;
            }
        } else if field == "metadata" {
            metadata = json.value().await?;
        } else {
            json.value::<IgnoredAny>().await?;
        }
        if !json.skip(b',').await? {
            json.expect(b'}').await?;
            // A connection is used again only once its response has been read to the end.
            while json.fill().await? {
                json.start = json.buffer.len();
            }
            return Ok(metadata);
        }
    }
}

/// The part of a JSON text that has arrived. What lies before `start` has been read.
struct Json<R> {
    body: R,
    buffer: Vec<u8>,
    start: usize,
}

impl<R: AsyncRead + Unpin> Json<R> {
    /// Doubles what is unread, so that a large object is parsed only a few times. False at the end.
    async fn fill(&mut self) -> Result<bool, ApiError> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() >= MAX_OBJECT_BYTES {
            return Err(ApiError::Unreadable("an object in the list is too large".into()));
        }
        let mut more = (&mut self.body).take(self.buffer.len().max(READ_BYTES) as u64);
        let read = more.read_to_end(&mut self.buffer).await;
        Ok(read.map_err(|error| broke_off(&error))? > 0)
    }

    async fn need_more(&mut self) -> Result<(), ApiError> {
        if self.fill().await? { Ok(()) } else { Err(broke_off(&"it has no end")) }
    }

    /// Passes over this sign if it comes next.
    async fn skip(&mut self, sign: u8) -> Result<bool, ApiError> {
        loop {
            let rest = self.buffer[self.start..].trim_ascii_start();
            self.start = self.buffer.len() - rest.len();
            if let Some(next) = rest.first() {
                self.start += usize::from(*next == sign);
                return Ok(*next == sign);
            }
            self.need_more().await?;
        }
    }

    async fn expect(&mut self, sign: u8) -> Result<(), ApiError> {
        let unexpected = || ApiError::Unreadable("it is not a list".into());
        self.skip(sign).await?.then_some(()).ok_or_else(unexpected)
    }

    async fn value<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        loop {
            let rest = &self.buffer[self.start..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    self.start += values.byte_offset();
                    return Ok(value);
                }
                // A number that is cut off after its sign or its point is called invalid.
                Some(Err(error)) if !error.is_eof() && !ends_in_number(rest) => {
                    return Err(kube::Error::SerdeError(error).into());
                }
                _ => {}
            }
            self.need_more().await?;
        }
    }
}

fn ends_in_number(json: &[u8]) -> bool {
    json.last().is_some_and(|last| b"-+.eE".contains(last))
}

fn broke_off(why: &dyn std::fmt::Display) -> ApiError {
    ApiError::Unreachable(format!("the list broke off: {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::raw::Raw;

    async fn items(page: &str) -> Result<(Vec<Value>, Option<String>), ApiError> {
        let mut items = Vec::new();
        let metadata = read(page.as_bytes(), |item: Raw| items.push(item.to_value().unwrap()));
        let version = metadata.await?.resource_version;
        Ok((items, version))
    }

    #[tokio::test]
    async fn an_item_is_whole_wherever_a_read_ends() {
        let tricky = r#"{"a": [-1.5e+3, true, null, "é\u00e9\ud83d\ude00\"]}"], "metadata": {}}"#;
        let expected: Value = serde_json::from_str(tricky).unwrap();
        for shift in 0..tricky.len() + 30 {
            let padding = " ".repeat(READ_BYTES - shift);
            let page = format!(
                r#"{padding}{{"items": [{tricky}, {tricky}], "metadata": {{"resourceVersion": "7"}}}}"#
            );
            assert_eq!(items(&page).await.unwrap(), (vec![expected.clone(); 2], Some("7".into())));
        }
    }

    #[tokio::test]
    async fn a_large_item_and_an_empty_list_are_read() {
        let large = json!({"data": "x".repeat(10 * READ_BYTES)});
        let page = json!({"kind": "List", "items": [large, {}]}).to_string();
        assert_eq!(items(&page).await.unwrap().0, [large, json!({})]);
        for empty in [r#"{"items":[]}"#, r#"{"items":null}"#] {
            assert_eq!(items(empty).await.unwrap().0, [Value::Null; 0]);
        }
    }

    #[tokio::test]
    async fn no_part_of_a_page_passes_for_the_whole() {
        let page = r#"{"metadata":{"resourceVersion":"7"},"items":[{"a":1},{"a":2}]}"#;
        for end in 0..page.len() {
            assert!(items(&page[..end]).await.is_err(), "{}", &page[..end]);
        }
        assert!(matches!(items("<html>").await, Err(ApiError::Unreadable(_))));
    }
}
