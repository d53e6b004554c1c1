//! The fields of a line, and the names that they go by in JSON and CSV.

use std::borrow::Cow;

use hashbrown::HashMap;

/// What a line can say, besides the attributes that policies ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    /// A trace's `t_ns`.
    Nanoseconds,
    Time,
    Date,
    Ip,
    /// The method, the target and the version together.
    Request,
    Method,
    Path,
    Query,
    Status,
    Cost,
}

/// For each [`Field`] in turn, what `--field` calls it and its usual names, the most telling first.
const USUAL: [(&str, &str); 10] = [
    ("t_ns", "t_ns"),
    (
        "time",
        "msec timestamp time_iso8601 time ts time_local start_time StartUTC EdgeStartTimestamp \
         datetime timestamp_ms time_ms epoch",
    ),
    ("date", "date"),
    (
        "ip",
        "client_ip request.client_ip remote_addr remote_ip request.remote_ip remote_address \
         ClientHost httpRequest.remoteIp source.ip req.remoteAddress downstream_remote_address ip \
         ip_address client_addr remote_host client key",
    ),
    ("request", "request request_line"),
    (
        "method",
        "method request_method http_method http.request.method httpRequest.requestMethod req.method \
         ClientRequestMethod verb",
    ),
    (
        "path",
        "request_uri request_path httpRequest.requestUrl url.original req.url ClientRequestURI uri \
         url path url.path",
    ),
    ("query", "query_string args query url.query"),
    (
        "status",
        "status status_code response_code DownstreamStatus httpRequest.status \
         http.response.status_code res.statusCode EdgeResponseStatus response",
    ),
    ("cost", "cost"),
];

/// Where a named value goes. Of two names for one slot, the one of lower rank wins.
#[derive(Clone, Copy)]
pub(super) struct FieldSlot {
    pub(super) index: usize,
    rank: usize,
}

impl From<Field> for FieldSlot {
    fn from(field: Field) -> Self {
        Self { index: field as usize, rank: 0 }
    }
}

/// The names that are looked for in every log.
pub(crate) struct FieldNames {
    /// What the policies read, as a policy file names them.
    pub(crate) attributes: Vec<String>,
    slots: HashMap<String, Vec<FieldSlot>>,
    /// The attributes of a line in the combined format, in its order.
    pub(super) combined: [Option<FieldSlot>; 4],
}

impl FieldNames {
    /// Each of `named` is a field or an attribute, with its name in the logs.
    pub(crate) fn new(attributes: Vec<String>, named: &[(String, String)]) -> Self {
        let fixed = USUAL.map(|(field, usual)| (field, usual.to_owned()));
        let wanted = fixed.into_iter().chain(attributes.iter().map(|it| (it.as_str(), usual(it))));
        let mut slots = HashMap::<_, Vec<_>>::new();
        let is_named = |field: &str| named.iter().any(|(other, _)| other == field);
        for (index, (field, usual)) in wanted.enumerate() {
            let is_replaced = is_named(field)
                || field == "t_ns" && is_named("time")
                || field == "request" && is_named("path");
            let given = named.iter().filter(|(other, _)| other == field).map(|(_, it)| it.as_str());
            for (rank, name) in given.chain(usual.split(' ').filter(|_| !is_replaced)).enumerate() {
                slots
                    .entry(simplified(name).collect())
                    .or_default()
                    .push(FieldSlot { index, rank });
            }
        }
        let combined = ["user", "header:referer", "header:user-agent", "header:x-forwarded-for"];
        let combined = combined.map(|name| {
            let position = attributes.iter().position(|attribute| attribute == name)?;
            Some(FieldSlot { index: USUAL.len() + position, rank: 0 })
        });
        Self { attributes, slots, combined }
    }

    /// What `--field` can name, besides attributes.
    pub(crate) fn fixed() -> impl Iterator<Item = &'static str> {
        USUAL.into_iter().map(|(field, _)| field)
    }

    /// `name` has been [`simplified`].
    pub(super) fn slots_of(&self, name: &str) -> &[FieldSlot] {
        self.slots.get(name).map_or(&[], Vec::as_slice)
    }
}

fn usual(attribute: &str) -> String {
    match attribute.split_once(':') {
        Some(("header", name)) => {
            format!("http_{name} request.headers.{name} req.headers.{name} headers.{name} {name}")
        }
        Some((_, name)) => name.into(),
        None if attribute == "user" => "user_id user remote_user".into(),
        None if attribute == "client" => "client_id".into(),
        None => format!("{attribute}_id {attribute}"),
    }
}

/// Letters and digits alone, so that `Client IP`, `client_ip` and `client.ip` are one name.
pub(super) fn simplified(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).map(|it| it.to_ascii_lowercase())
}

type BestValue<'a> = Option<(usize, Cow<'a, str>)>;

/// The values that one line has.
#[derive(Default)]
pub(super) struct Fields<'a> {
    fixed: [BestValue<'a>; USUAL.len()],
    /// Up to the last that it has, so that most lines allocate nothing.
    attributes: Vec<BestValue<'a>>,
}

impl<'a> Fields<'a> {
    /// Logs write a missing value as a dash.
    #[inline(always)]
    pub(super) fn set(&mut self, slot: impl Into<FieldSlot>, value: impl Into<Cow<'a, str>>) {
        let (FieldSlot { index, rank }, value) = (slot.into(), value.into());
        if matches!(&*value, "" | "-") {
            return;
        }
        let place = match index.checked_sub(USUAL.len()) {
            None => &mut self.fixed[index],
            Some(position) => {
                self.attributes.resize(self.attributes.len().max(position + 1), None);
                &mut self.attributes[position]
            }
        };
        if place.as_ref().is_none_or(|&(other, _)| rank < other) {
            *place = Some((rank, value));
        }
    }

    #[inline]
    pub(super) fn take(&mut self, field: Field) -> Option<Cow<'a, str>> {
        self.fixed[field as usize].take().map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn into_attributes(self) -> Vec<Cow<'a, str>> {
        self.attributes.into_iter().map(|it| it.unwrap_or_default().1).collect()
    }
}
