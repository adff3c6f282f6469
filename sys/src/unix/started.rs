//! The words and variables of a process, as the kernel gives them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::info::StartedWith;

pub(super) fn parse<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
    variables: impl Iterator<Item = &'a [u8]>,
) -> StartedWith {
    let variable = |text: &[u8]| {
        let (name, value) = text.split_at(text.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    let program = OsStr::from_bytes(words.next().unwrap_or_default()).into();
    let arguments = words.map(|word| String::from_utf8_lossy(word).into()).collect();
    StartedWith { program, arguments, environment: variables.filter_map(variable).collect() }
}
