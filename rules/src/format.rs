//! The version of what is stored.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The `format` field of every record: the format in which its kind last changed. A record of another is refused, never
/// guessed at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Format<const NUMBER: u32 = 1>;

impl<const NUMBER: u32> Serialize for Format<NUMBER> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(NUMBER)
    }
}

impl<'de, const NUMBER: u32> Deserialize<'de> for Format<NUMBER> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let found = u32::deserialize(deserializer)?;
        let refusal =
            || serde::de::Error::custom(format!("it has format {found}, and this version reads format {NUMBER}"));
        (found == NUMBER).then_some(Self).ok_or_else(refusal)
    }
}
