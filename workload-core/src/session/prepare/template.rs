//! The subset of Go's `text/template` that manifests may use.

use crate::manifest::{self, Limit, MAX_BYTES};
use crate::session::Error;

/// The values that a manifest can refer to, as in `{{ .SessionName }}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(alias = "WorkloadManifestTemplateVars")]
#[non_exhaustive]
pub struct TemplateVars {
    /// `.WorkloadName`: the session's workload name.
    pub workload_name: String,
    /// `.SessionName`.
    pub session_name: String,
    /// `.RunID`: the `run-id` label. Quote it, since it may be all digits.
    pub run_id: String,
    /// `.ConfigName`: the `name` label.
    pub config_name: String,
    /// `.WorkloadType`.
    pub workload_type: String,
}

/// What Go's template lexer takes for white space.
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
const UNCLOSED: &str = "this {{ is never closed by }}";
const UNSUPPORTED: &str = "unsupported template action; use only {{ .Variable }}, \
    {{/* comments */}} and strings, as in {{ \"{{\" }} for literal braces";

impl TemplateVars {
    /// Substitutes the variables in `text`, unescaped and inside YAML comments too.
    ///
    /// Besides variables, an action may hold a comment or a string in double quotes or backticks.
    /// `{{- ` and ` -}}` remove the white space next to them.
    ///
    /// # Errors
    ///
    /// [`Error::Template`], naming `manifest` and the line, for any other action, and
    /// [`Error::Manifest`] if the result grows past the size of a manifest.
    pub fn render(&self, manifest: &str, text: &str) -> Result<String, Error> {
        let mut output = String::with_capacity(text.len());
        let mut rest = text;
        while let Some((literal, opened)) = rest.split_once("{{") {
            let trimmed = opened
                .strip_prefix('-')
                .and_then(|after| after.strip_prefix(SPACE));
            output.push_str(trimmed.map_or(literal, |_| literal.trim_end_matches(SPACE)));
            rest = self
                .action(trimmed.unwrap_or(opened), &mut output)
                .map_err(|problem| {
                    let before = text.bytes().take(text.len() - opened.len());
                    let line = before.filter(|byte| *byte == b'\n').count() + 1;
                    Error::Template {
                        manifest: manifest.to_owned(),
                        line,
                        problem,
                    }
                })?;
            if output.len() > MAX_BYTES {
                return Err(manifest::Error::past(manifest, Limit::Size).into());
            }
        }
        output.push_str(rest);
        Ok(output)
    }

    /// Appends the value of the action that `text` starts inside of, and returns what follows it.
    fn action<'a>(&self, text: &'a str, output: &mut String) -> Result<&'a str, String> {
        let start = text.trim_start_matches(SPACE);
        let after = if let Some(comment) = text.strip_prefix("/*") {
            comment
                .split_once("*/")
                .ok_or("this comment is never closed by */")?
                .1
        } else if let Some(raw) = start.strip_prefix('`') {
            let (value, after) = raw.split_once('`').ok_or("this ` is never closed")?;
            output.extend(value.chars().filter(|c| *c != '\r'));
            after
        } else if let Some(quoted) = start.strip_prefix('"') {
            unquote(quoted, output)
                .ok_or("this string is not closed or has an unsupported escape")?
        } else if let Some(field) = start.strip_prefix('.') {
            let after = field.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            output.push_str(self.variable(field.strip_suffix(after).unwrap_or(field))?);
            after
        } else {
            start
        };
        let end = after.trim_start_matches(SPACE);
        let trimming = end.strip_prefix("-}}").filter(|_| end.len() < after.len());
        match end
            .strip_prefix("}}")
            .or(trimming.map(|rest| rest.trim_start_matches(SPACE)))
        {
            Some(rest) if after.len() < start.len() => Ok(rest),
            _ if end.contains("}}") => Err(UNSUPPORTED.to_owned()),
            _ => Err(UNCLOSED.to_owned()),
        }
    }

    fn variable(&self, name: &str) -> Result<&str, String> {
        match name {
            "WorkloadName" => Ok(&self.workload_name),
            "SessionName" => Ok(&self.session_name),
            "RunID" => Ok(&self.run_id),
            "ConfigName" => Ok(&self.config_name),
            "WorkloadType" => Ok(&self.workload_type),
            _ => Err(format!(
                "unknown template variable .{name}; there are .WorkloadName, .SessionName, .RunID, \
                 .ConfigName and .WorkloadType"
            )),
        }
    }
}

/// Appends the Go string whose opening quote came before `text`, and returns what follows it.
fn unquote<'a>(text: &'a str, output: &mut String) -> Option<&'a str> {
    let mut chars = text.chars();
    loop {
        output.push(match chars.next()? {
            '"' => return Some(chars.as_str()),
            '\n' => return None,
            '\\' => unescape(&mut chars)?,
            plain => plain,
        });
    }
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Option<char> {
    let (first, digits, radix) = match chars.next()? {
        'a' => return Some('\x07'),
        'b' => return Some('\x08'),
        'f' => return Some('\x0c'),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'v' => return Some('\x0b'),
        itself @ ('\\' | '"') => return Some(itself),
        'x' => (0, 2, 16),
        'u' => (0, 4, 16),
        'U' => (0, 8, 16),
        octal => (octal.to_digit(8)?, 2, 8),
    };
    let code = (0..digits).try_fold(first, |code, _| {
        Some(code * radix + chars.next()?.to_digit(radix)?)
    })?;
    // The two-digit forms name bytes, which are characters only in ASCII.
    char::from_u32(code).filter(|c| digits > 2 || c.is_ascii())
}
