//! Kubernetes' rules for names, label keys and label values.
//!
//! ```
//! use workload_core::names::NameRule;
//!
//! assert!(NameRule::DnsSubdomain.accepts("team-a.queue"));
//! let error = NameRule::DnsLabel.check("Main").unwrap_err();
//! assert!(error.to_string().starts_with("\"Main\" is not a valid DNS label"));
//! ```

/// A syntax that Kubernetes requires of some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NameRule {
    /// An RFC 1123 label, as for namespaces, containers and pod sets.
    DnsLabel,
    /// An RFC 1123 subdomain, as for the names of most objects.
    DnsSubdomain,
    /// The key of a label or an annotation.
    LabelKey,
    /// The value of a label, which may be empty.
    LabelValue,
}

/// Text that breaks a [`NameRule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {}", rule.describe())]
#[non_exhaustive]
pub struct InvalidName {
    /// The text.
    pub text: String,
    /// The rule that it breaks.
    pub rule: NameRule,
}

impl NameRule {
    /// Whether `text` follows the rule.
    pub fn accepts(self, text: &str) -> bool {
        match self {
            Self::DnsLabel => text.len() <= 63 && is_dns_part(text),
            Self::DnsSubdomain => text.len() <= 253 && text.split('.').all(is_dns_part),
            Self::LabelKey => match text.split_once('/') {
                Some((prefix, name)) => Self::DnsSubdomain.accepts(prefix) && is_label_word(name),
                None => is_label_word(text),
            },
            Self::LabelValue => text.is_empty() || is_label_word(text),
        }
    }

    /// Like [`accepts`](Self::accepts), with an error that states the rule.
    ///
    /// # Errors
    ///
    /// If `text` breaks the rule.
    pub fn check(self, text: &str) -> Result<(), InvalidName> {
        if self.accepts(text) {
            Ok(())
        } else {
            Err(InvalidName {
                text: text.to_owned(),
                rule: self,
            })
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::DnsLabel => {
                "DNS label: use at most 63 of a-z, 0-9 and '-', with a letter or digit at both ends"
            }
            Self::DnsSubdomain => {
                "DNS subdomain: use at most 253 of a-z, 0-9, '-' and '.', with a letter or digit at both ends of \
                 each dot-separated part"
            }
            Self::LabelKey => {
                "label key: use an optional DNS subdomain and '/', then at most 63 of A-Z, a-z, 0-9, '-', '_' and \
                 '.', with a letter or digit at both ends"
            }
            Self::LabelValue => {
                "label value: use at most 63 of A-Z, a-z, 0-9, '-', '_' and '.', with a letter or digit at both ends"
            }
        }
    }
}

fn is_dns_part(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_word(text: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use super::NameRule::{DnsLabel, DnsSubdomain, LabelKey, LabelValue};

    #[test]
    fn each_rule_accepts_what_kubernetes_accepts() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        // text, then: DNS label, subdomain, label key, label value
        let table = [
            ("a-1", [true, true, true, true]),
            ("", [false, false, false, true]),
            ("a.b", [false, true, true, true]),
            ("a..b", [false, false, true, true]),
            ("A_b", [false, false, true, true]),
            ("-a", [false, false, false, false]),
            ("example.com/Name", [false, false, true, false]),
            ("a/b/c", [false, false, false, false]),
            ("a,b=c", [false, false, false, false]),
            ("é", [false, false, false, false]),
            (&longest, [true, true, true, true]),
            (&too_long, [false, true, false, false]),
        ];
        for (text, expected) in table {
            let found =
                [DnsLabel, DnsSubdomain, LabelKey, LabelValue].map(|rule| rule.accepts(text));
            assert_eq!(found, expected, "{text:?}");
        }
    }
}
