//! The text `tenant:caller`.

use proptest::prelude::*;
use ratecore::parse::{PartitionKey, PartitionKeyError};

/// Any characters, and often those that matter to the syntax.
const PART: &str = "(?s)([:% 3A]|.){0,8}";

#[test]
fn a_key_prints_as_visible_ascii_with_one_colon() {
    for (tenant, caller, text) in [
        ("acme", "alice@example.com", "acme:alice@example.com"),
        ("a:b", "c", "a%3Ab:c"),
        ("a", "b:c", "a:b%3Ac"),
        ("a%3Ab", "c", "a%253Ab:c"),
        ("", "", ":"),
        (" a", "b\r\n\x7f", "%20a:b%0D%0A%7F"),
        ("\u{feff}", "é", "%EF%BB%BF:%C3%A9"),
    ] {
        let key = PartitionKey::new(tenant, caller);
        assert_eq!(key.to_string(), text);
        assert_eq!(PartitionKey::parse(text), Ok(key));
    }
}

#[test]
fn spellings_of_one_key() {
    for text in ["a b:é", "a%20b:%c3%A9", "%61 b:é", "\u{feff} a b : é\r\n"] {
        assert_eq!(PartitionKey::parse(text), Ok(PartitionKey::new("a b", "é")), "{text:?}");
    }
}

#[test]
fn an_escape_need_not_be_utf8() {
    let key = PartitionKey::parse("%ff:a").unwrap();
    assert!(key.tenant().bytes().eq([0xff]));
    assert_eq!(key.to_string(), "%FF:a");
    assert_ne!(PartitionKey::parse("%FE:a"), Ok(key));
}

#[test]
fn ambiguous_text_is_refused() {
    use PartitionKeyError::{BadEscape, NoColon, SecondColon};

    for (text, error) in [
        ("", NoColon),
        ("a%3Ab", NoColon),
        ("a:b:c", SecondColon),
        ("a%:b", BadEscape),
        ("a:b%3", BadEscape),
        ("a:%+1", BadEscape),
        ("a:%%41", BadEscape),
        ("a:%é", BadEscape),
    ] {
        assert_eq!(PartitionKey::parse(text), Err(error), "{text:?}");
    }
}

proptest! {
    /// If the text gives back both strings, no two pairs share a text.
    #[test]
    fn any_two_strings_come_back(tenant in PART, caller in PART) {
        let text = PartitionKey::new(&tenant, &caller).to_string();
        let key = PartitionKey::parse(&text).unwrap();
        prop_assert_eq!(key.tenant(), tenant.as_str());
        prop_assert_eq!(key.caller(), caller.as_str());
    }
}
