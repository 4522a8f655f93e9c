//! Turning `entrypoint` into a container's command.

use crate::error::{InvalidSpec, ensure};

/// The command that runs `entrypoint`; `None` if that is blank.
pub(crate) fn command(entrypoint: &str) -> Result<Option<Vec<String>>, InvalidSpec> {
    let text = join_continued_lines(entrypoint.trim());
    if text.is_empty() {
        return Ok(None);
    }
    let (interpreter, script) = match text.strip_prefix("#!") {
        Some(rest) => rest.split_once('\n').unwrap_or((rest, "")),
        None => ("/bin/sh", text.as_str()),
    };
    ensure(
        !interpreter.trim().is_empty(),
        "spec.entrypoint",
        "name an interpreter after #!, such as /bin/bash",
    )?;
    // `/usr/bin/env bash` is a program and its argument.
    let words = interpreter.split_whitespace().chain(["-c", script]);
    Ok(Some(words.map(str::to_owned).collect()))
}

/// Replaces each backslash and the white space after it, up to the last newline, by one space.
fn join_continued_lines(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut joined = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (space, _) = piece.split_at(piece.len() - piece.trim_ascii_start().len());
        let continued = space.rfind('\n').and_then(|end| piece.get(end + 1..));
        joined.push(if continued.is_some() { ' ' } else { '\\' });
        joined.push_str(continued.unwrap_or(piece));
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_keeps_all_but_its_shebang_and_line_continuations() {
        let table: [(&str, &[&str]); 7] = [
            ("#!/bin/bash\n a\n b\n", &["/bin/bash", "-c", " a\n b"]),
            ("run \\\n--x", &["/bin/sh", "-c", "run  --x"]),
            ("a\\ \n\n  b", &["/bin/sh", "-c", "a   b"]),
            ("a\\\r\nb", &["/bin/sh", "-c", "a b"]),
            (
                "# é\n\nprintf '\\n' \"$X\" \\ y",
                &["/bin/sh", "-c", "# é\n\nprintf '\\n' \"$X\" \\ y"],
            ),
            ("#!/bin/bash\r\na", &["/bin/bash", "-c", "a"]),
            (
                "#! /usr/bin/env bash\na",
                &["/usr/bin/env", "bash", "-c", "a"],
            ),
        ];
        for (entrypoint, expected) in table {
            assert_eq!(command(entrypoint).unwrap().unwrap(), expected);
        }
        assert_eq!(command(" \n"), Ok(None));
        assert_eq!(command("#!\na").unwrap_err().field, "spec.entrypoint");
    }
}
