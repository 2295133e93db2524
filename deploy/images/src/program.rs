//! Reads what a program needs of the machine that runs it.

use std::ffi::CStr;

use anyhow::{Context, Result, bail};
use elf::ElfBytes;
use elf::abi::{EM_AARCH64, EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;

pub(crate) struct Needs<'a> {
    /// As images name it.
    pub(crate) architecture: &'static str,
    /// `None` for a static program.
    pub(crate) loader: Option<&'a str>,
}

impl<'a> Needs<'a> {
    pub(crate) fn of(program: &'a [u8]) -> Result<Self> {
        let file = ElfBytes::<AnyEndian>::minimal_parse(program);
        let file = file.context("it is not a Linux program")?;
        let architecture = match file.ehdr.e_machine {
            EM_X86_64 => "amd64",
            EM_AARCH64 => "arm64",
            _ => bail!("it is for neither x86-64 nor 64-bit Arm"),
        };
        let mut segments = file.segments().into_iter().flatten();
        let loader = match segments.find(|segment| segment.p_type == PT_INTERP) {
            Some(path) => Some(CStr::from_bytes_until_nul(file.segment_data(&path)?)?.to_str()?),
            None => None,
        };
        Ok(Self { architecture, loader })
    }
}
