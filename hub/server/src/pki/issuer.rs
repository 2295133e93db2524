//! Signs certificates in a CA's exact name.
//!
//! Names are compared byte for byte. rcgen keeps one value for each attribute, so it cannot write a
//! name such as `DC=com,DC=example` or `CN=a+OU=b`. So it writes each certificate under a stand-in,
//! which is then replaced by the CA's own bytes.

use rcgen::{CertificateParams, Error, KeyIdMethod, KeyPair, PublicKeyData, SigningKey};
use rustls::pki_types::CertificateDer;
use x509_parser::extensions::ParsedExtension;

/// The issuer's place among the signed fields: after the version, the serial number and the algorithm.
const ISSUER_FIELD: usize = 3;

pub(super) struct Issuer {
    stand_in: rcgen::Issuer<'static, KeyPair>,
    /// In DER.
    name: Vec<u8>,
}

impl Issuer {
    pub(super) fn new(certificate: &[u8], key: KeyPair) -> Result<Self, Error> {
        let parsed = x509_parser::parse_x509_certificate(certificate);
        let (_, certificate) = parsed.map_err(|_| Error::CouldNotParseCertificate)?;
        let mut params = CertificateParams::default();
        for extension in certificate.iter_extensions() {
            if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
                params.key_identifier_method = KeyIdMethod::PreSpecified(id.0.into());
            }
        }
        let name = certificate.subject().as_raw().into();
        Ok(Self { stand_in: rcgen::Issuer::new(params, key), name })
    }

    pub(super) fn sign(
        &self,
        params: &CertificateParams,
        key: &impl PublicKeyData,
    ) -> Result<CertificateDer<'static>, Error> {
        let draft = params.signed_by(key, &self.stand_in)?;
        with_names(draft.der(), &[(ISSUER_FIELD, &self.name)], self.stand_in.key())
    }
}

/// Replaces some of a certificate's signed fields, and signs it again.
fn with_names(
    certificate: &[u8],
    names: &[(usize, &[u8])],
    key: &KeyPair,
) -> Result<CertificateDer<'static>, Error> {
    let [signed, algorithm, _] =
        items(certificate)?.try_into().map_err(|_| Error::CouldNotParseCertificate)?;
    let mut fields = items(&signed)?;
    for (place, name) in names {
        *fields.get_mut(*place).ok_or(Error::CouldNotParseCertificate)? = name.to_vec();
    }
    let signed = sequence(&fields);
    let signature = key.sign(&signed)?;
    let signature =
        yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Ok(sequence(&[signed, algorithm, signature]).into())
}

fn items(sequence: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let items = yasna::parse_der(sequence, |all| all.collect_sequence_of(|item| item.read_der()));
    items.map_err(|_| Error::CouldNotParseCertificate)
}

fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| items.iter().for_each(|item| writer.next().write_der(item)));
    })
}

/// A CA with this name, which lists each part's attributes as an OID and a value.
#[cfg(test)]
pub(super) fn ca_named(parts: &[&[(&[u64], &str)]], key: &KeyPair) -> CertificateDer<'static> {
    let attribute = |(oid, value): &(&[u64], &str)| {
        let oid = yasna::models::ObjectIdentifier::from_slice(oid);
        yasna::encode_der(&(oid, value.to_string()))
    };
    let part = |attributes: &&[(&[u64], &str)]| {
        yasna::construct_der(|writer| {
            writer.write_set_of(|set| {
                attributes.iter().for_each(|each| set.next().write_der(&attribute(each)));
            });
        })
    };
    let name = sequence(&parts.iter().map(part).collect::<Vec<_>>());
    let mut params = CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let subject_field = ISSUER_FIELD + 2;
    let names = [(ISSUER_FIELD, &name[..]), (subject_field, &name[..])];
    with_names(params.self_signed(key).unwrap().der(), &names, key).unwrap()
}
