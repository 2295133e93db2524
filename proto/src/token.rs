//! The join token: `tl1.<id>.<CA fingerprint>.<secret>`, each part in lowercase hexadecimal.

use std::fmt;
use std::str::FromStr;

const FORMAT: &str = "tl1";

#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    /// Names the token on the hub. Not secret.
    pub id: String,
    /// The SHA-256 of the hub's CA certificate, by which an agent knows its hub at first sight.
    pub ca_fingerprint: String,
    secret: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error(
        "the join token is not of the form {FORMAT}.ID.FINGERPRINT.SECRET; `towline token create` makes one"
    )]
    Form,
    #[error("the join token's {part} is not {digits} hexadecimal digits; was it copied whole?")]
    Part { part: &'static str, digits: usize },
}

impl Token {
    pub fn new(id: [u8; 6], secret: [u8; 24], ca_fingerprint: String) -> Self {
        Self { id: hex::encode(id), ca_fingerprint, secret: hex::encode(secret) }
    }

    /// What the hub stores in place of the secret.
    pub fn secret_hash(&self) -> String {
        crate::hash::fingerprint(self.secret.as_bytes())
    }

    /// The whole token, secret included.
    pub fn reveal(&self) -> String {
        format!("{FORMAT}.{}.{}.{}", self.id, self.ca_fingerprint, self.secret)
    }
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let parts: Vec<&str> = text.trim().splitn(5, '.').collect();
        let [FORMAT, id, ca_fingerprint, secret] = parts[..] else {
            return Err(TokenError::Form);
        };
        let hex = |part, text: &str, digits| {
            let valid = text.len() == digits
                && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
            valid.then(|| text.to_owned()).ok_or(TokenError::Part { part, digits })
        };
        Ok(Self {
            id: hex("ID", id, 12)?,
            ca_fingerprint: hex("fingerprint", ca_fingerprint, 64)?,
            secret: hex("secret", secret, 48)?,
        })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token::new([1; 6], [0xab; 24], crate::hash::fingerprint(b"ca"))
    }

    #[test]
    fn a_token_survives_being_pasted_with_white_space() {
        assert_eq!(format!(" {}\r\n", token().reveal()).parse(), Ok(token()));
    }

    #[test]
    fn every_truncation_is_refused() {
        let whole = token().reveal();
        assert!((0..whole.len()).all(|end| whole[..end].parse::<Token>().is_err()));
        let cut = whole[..whole.len() - 1].parse::<Token>();
        assert_eq!(cut, Err(TokenError::Part { part: "secret", digits: 48 }));
    }

    #[test]
    fn debug_output_holds_no_secret() {
        assert!(!format!("{:?}", token()).contains("abab"));
    }
}
