use serde::de::{Deserialize, DeserializeOwned, Deserializer, Visitor};
use serde_json::value::RawValue;

/// A JSON string from JavaScript, where half of a surrogate pair is legal. It becomes U+FFFD rather than an error.
#[derive(Debug, Clone, Default)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Text;
            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

/// A field that may be missing, or of a shape that we do not know.
pub fn field<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

pub fn text(raw: Option<&RawValue>) -> Option<String> {
    field::<Text>(raw).map(|text| text.0)
}

/// A JSON object as JavaScript reads it, but for half of a surrogate pair, which becomes U+FFFD.
pub fn object(json: &str) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
    // Every escape is matched, so that an escaped backslash is not taken for the start of one.
    const ESCAPE: &str = r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F][0-9a-fA-F]{2})|.)";
    serde_json::from_str(json).or_else(|error| {
        let (escapes, mut mended) = (regress::Regex::new(ESCAPE).map_err(|_| error)?, json.to_owned());
        escapes.find_iter(json).filter_map(|found| found.group(1)).for_each(|half| mended.replace_range(half, "ufffd"));
        serde_json::from_str(&mended)
    })
}

/// For `deserialize_with`: a value of a shape that we do not know counts as missing.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).unwrap_or_default())
}
