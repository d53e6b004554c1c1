//! One JSON object on each line.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Fault;
use super::fields::{FieldNames, Fields, simplified};

/// Fills `fields`, and says if the line is whole. One that is cut short gives what it has.
pub(super) fn read<'a>(
    line: &'a str,
    names: &FieldNames,
    fields: &mut Fields<'a>,
) -> Result<bool, Fault> {
    // A number at the very end of a cut line may have lost digits.
    let line = line.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == ',');
    let mut json = serde_json::Deserializer::from_str(line);
    let value = JsonValue { name: &mut String::with_capacity(64), names, fields };
    match json.deserialize_map(value).and_then(|()| json.end()) {
        Ok(()) => Ok(true),
        Err(error) if error.is_eof() => Ok(false),
        Err(error) => Err(format!("it is not a JSON object (column {})", error.column()).into()),
    }
}

/// Puts a value where its name says. Its name is that of each object around it, and its own.
struct JsonValue<'v, 'a> {
    name: &'v mut String,
    names: &'v FieldNames,
    fields: &'v mut Fields<'a>,
}

impl<'a> JsonValue<'_, 'a> {
    fn keep<E, T: Into<Cow<'a, str>>>(self, text: impl Fn() -> T) -> Result<(), E> {
        self.names.slots_of(self.name).iter().for_each(|&slot| self.fields.set(slot, text()));
        Ok(())
    }
}

impl<'a> DeserializeSeed<'a> for JsonValue<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for JsonValue<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { name, names, fields } = self;
        let outer = name.len();
        while map.next_key_seed(Name(name))?.is_some() {
            map.next_value_seed(JsonValue { name, names, fields })?;
            name.truncate(outer);
        }
        Ok(())
    }

    /// A header's values come as a list, of which a policy reads the first.
    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        if list.next_element_seed(self)?.is_some() {
            while list.next_element::<IgnoredAny>()?.is_some() {}
        }
        Ok(())
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<(), E> {
        self.keep(|| text.trim())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.keep(|| text.trim().to_owned())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.keep(|| number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.keep(|| number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.keep(|| number.to_string())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.keep(|| flag.to_string())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

/// Adds a key to a name.
struct Name<'v>(&'v mut String);

impl<'a> DeserializeSeed<'a> for Name<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<(), E> {
        self.0.extend(simplified(key));
        Ok(())
    }
}
