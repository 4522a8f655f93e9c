//! As much of the grammar of image references as decides the default pull policy.

const LONGEST_NAME: usize = 255;

/// Whether `image` is well-formed, and has the tag `latest` or neither tag nor digest.
pub(super) fn is_latest(image: &str) -> bool {
    let name = match image.split_once('@') {
        Some((tagged, digest)) => tagged.strip_suffix(":latest").filter(|_| is_digest(digest)),
        None => Some(image.strip_suffix(":latest").unwrap_or(image)),
    };
    // Any other tag stays in the name, and its colon makes that malformed. A bare ID is no name.
    name.is_some_and(is_name) && !is_hex(image, 64)
}

fn is_name(name: &str) -> bool {
    let path = match name.split_once('/') {
        Some((host, path)) if is_host(host) => path,
        _ => name,
    };
    path.len() <= LONGEST_NAME && path.split('/').all(is_path_part)
}

fn is_host(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|b| b.is_ascii_digit());
    let host = text
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(text, |(host, _)| host);
    if let Some(address) = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        return !address.is_empty() && address.chars().all(|c| c.is_ascii_hexdigit() || c == ':');
    }
    let dashes = |separator: &str| separator.chars().all(|c| c == '-');
    host.split('.')
        .all(|label| is_joined(label, |c| c.is_ascii_alphanumeric(), dashes))
}

fn is_path_part(part: &str) -> bool {
    is_joined(
        part,
        |c| c.is_ascii_lowercase() || c.is_ascii_digit(),
        |separator| [".", "_", "__"].contains(&separator) || separator.chars().all(|c| c == '-'),
    )
}

/// Whether `text` is runs of letters with separators between them.
fn is_joined(text: &str, is_letter: fn(char) -> bool, is_separator: fn(&str) -> bool) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.split(is_letter).all(is_separator)
}

fn is_digest(digest: &str) -> bool {
    let algorithms = [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)];
    algorithms.iter().any(|&(prefix, length)| {
        digest
            .strip_prefix(prefix)
            .is_some_and(|hex| is_hex(hex, length))
    })
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}
