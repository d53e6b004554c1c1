//! From one line of a log to the request that it records.

mod common;
mod csv;
mod fields;
mod json;
mod time;

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, Ipv6Addr};

use ratecore::parse;
use serde::{Deserialize, Serialize};

pub(crate) use self::fields::FieldNames;
use self::fields::{Field, Fields};
use self::time::TimeReader;
pub(crate) use self::time::{check_nanoseconds, is_date};

/// A format shows within this many lines.
const LINES_SEARCHED: usize = 100;

/// One request. `S` is its kind of text, which is empty where the line has none.
#[derive(Serialize, Deserialize)]
pub(crate) struct LogEntry<S> {
    pub(crate) ip: IpAddr,
    /// What the log calls the client, if that is not an address. `ip` is then made from it.
    pub(crate) host: S,
    pub(crate) method: S,
    /// The path and the query.
    pub(crate) target: S,
    pub(crate) status: Option<u16>,
    pub(crate) cost: Option<u64>,
    /// For each of [`FieldNames::attributes`], up to the last that it has.
    pub(crate) attributes: Vec<S>,
}

/// A request, after its time in nanoseconds.
pub(crate) type Timed<'a> = (u64, LogEntry<Cow<'a, str>>);

/// Why a line records no request.
pub(crate) type Fault = Cow<'static, str>;

pub(crate) enum Format {
    /// The common and combined formats of Apache and nginx.
    Common,
    Json,
    Csv(csv::CsvHeader),
}

impl Format {
    /// The format of a log that starts with `lines`.
    pub(crate) fn detect<'a>(
        lines: impl Iterator<Item = &'a str>,
        names: &FieldNames,
    ) -> Option<Self> {
        let mut lines = (1..).zip(lines).take(LINES_SEARCHED);
        lines.find_map(|(number, line)| match line {
            _ if line.starts_with('{') => Some(Self::Json),
            _ if line.starts_with('#') => None,
            _ if common::is_one(line, names) => Some(Self::Common),
            _ => csv::CsvHeader::read(line, number, names).map(Self::Csv),
        })
    }

    /// Whether it is CSV with the column `t_ns`.
    pub(crate) fn is_trace(&self) -> bool {
        matches!(self, Self::Csv(header) if header.has(Field::Nanoseconds))
    }
}

/// Reads the lines of one log.
pub(crate) struct Parser<'a> {
    format: &'a Format,
    names: &'a FieldNames,
    times: TimeReader,
    rows: csv::RowReader,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(format: &'a Format, names: &'a FieldNames) -> Self {
        let delimiter = if let Format::Csv(header) = format { header.delimiter } else { b',' };
        Self { format, names, times: TimeReader::default(), rows: csv::RowReader::new(delimiter) }
    }

    /// The request on the line of this `number`. `None` for a line that is
    /// blank, a header, or a comment.
    #[inline]
    pub(crate) fn parse<'l>(
        &'l mut self,
        line: &'l str,
        number: u64,
    ) -> Result<Option<Timed<'l>>, Fault> {
        if line.is_empty() || line.starts_with("# ") {
            return Ok(None);
        }
        let mut fields = Fields::default();
        let is_whole = match self.format {
            Format::Common => common::read(line, self.names, &mut fields).map(|()| true)?,
            Format::Json => json::read(line, self.names, &mut fields)?,
            Format::Csv(header) => {
                match header.read_row(line, number, &mut self.rows, &mut fields)? {
                    Some(is_whole) => is_whole,
                    None => return Ok(None),
                }
            }
        };
        let time = self.times.of(&mut fields)?;
        let (ip, host) = client(fields.take(Field::Ip).ok_or("it has no client")?)?;
        let (method, target) = match request(&mut fields)? {
            Some(request) => request,
            None if is_whole => Default::default(),
            None => return Err("it is cut short before its request".into()),
        };
        let status = fields.take(Field::Status).and_then(|text| whole_number(&text));
        let status = status.filter(|status| (100..1000).contains(status)).map(|it| it as u16);
        let cost = fields.take(Field::Cost).map(|text| {
            whole_number(&text)
                .ok_or_else(|| format!("the cost {} is not a whole number", cut(&text)))
        });
        let (cost, attributes) = (cost.transpose()?, fields.into_attributes());
        Ok(Some((time, LogEntry { ip, host, method, target, status, cost, attributes })))
    }
}

/// Spreadsheets and data frames write whole numbers as `200.0`.
fn whole_number(text: &str) -> Option<u64> {
    text.parse().ok().or_else(|| text.strip_suffix(".0")?.parse().ok())
}

/// A field as a message shows it.
fn cut(text: &str) -> String {
    format!("{:?}", text.chars().take(48).collect::<String>())
}

#[inline]
fn client(text: Cow<'_, str>) -> Result<(IpAddr, Cow<'_, str>), Fault> {
    // Some logs hold all of `X-Forwarded-For`.
    let first = || parse::address(text.split(',').next().unwrap_or_default());
    if let Ok(address) = parse::address(&*text).or_else(|_| first()) {
        return Ok((address, "".into()));
    }
    if text.contains('.') && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(format!("the client {} is not an address", cut(&text)).into());
    }
    // A private address, with the hash in the part that names a client.
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
    Ok((Ipv6Addr::from_bits(u128::from(0xfd << 56 | hash >> 8) << 64).into(), text))
}

type MethodAndTarget<'a> = (Cow<'a, str>, Cow<'a, str>);

/// `None` if the line has no field for it.
#[inline]
fn request<'a>(fields: &mut Fields<'a>) -> Result<Option<MethodAndTarget<'a>>, Fault> {
    let (method, target) = match (fields.take(Field::Request), fields.take(Field::Path)) {
        (Some(Cow::Borrowed(line)), _) if !line.starts_with('/') => {
            let (method, target) = split_request(line);
            (Some(method.into()), target.into())
        }
        (Some(Cow::Owned(line)), _) if !line.starts_with('/') => {
            let (method, target) = split_request(&line);
            (Some(method.to_owned().into()), target.to_owned().into())
        }
        (_, Some(target)) | (Some(target), None) => (fields.take(Field::Method), target),
        (None, None) => return Ok(None),
    };
    let method = method.unwrap_or("GET".into());
    let is_method = method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
    if !is_method {
        return Err(format!("its request is not HTTP: the method is {}", cut(&method)).into());
    }
    let mut target = path_and_query(target).ok_or("its request is not HTTP: it has no path")?;
    if let Some(query) = fields.take(Field::Query).filter(|_| !target.contains('?')) {
        target = format!("{target}?{}", query.trim_start_matches('?')).into();
    }
    Ok(Some((method, target)))
}

#[inline]
fn split_request(line: &str) -> (&str, &str) {
    let Some((method, rest)) = split(line, b' ') else { return ("GET", line) };
    let last_space = rest.bytes().rposition(|byte| byte == b' ');
    let version = last_space.filter(|&space| rest[space..].starts_with(" H"));
    (method, rest[..version.unwrap_or(rest.len())].trim_ascii())
}

/// For a byte that comes within the first few, where a plain loop is the quickest search.
#[inline]
fn split(text: &str, at: u8) -> Option<(&str, &str)> {
    let position = text.bytes().position(|byte| byte == at)?;
    Some((&text[..position], &text[position + 1..]))
}

/// `target` without any scheme and host. `None` if it is no target.
#[inline]
pub(crate) fn path_and_query(target: Cow<'_, str>) -> Option<Cow<'_, str>> {
    if target.starts_with('/') || target == "*" {
        return Some(target);
    }
    let (_, after_scheme) = target.split_once("://")?;
    let rest = &after_scheme[after_scheme.find(['/', '?']).unwrap_or(after_scheme.len())..];
    Some(format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).into())
}
