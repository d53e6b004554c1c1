//! The response headers that describe a limit.

use std::time::Duration;

use ratecore::{Algorithm, Decision};

use crate::config::IetfDraft;
use crate::limit::{Limit, LimitKind};

/// A response header whose value is a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Header {
    /// The binding limit.
    Limit,
    /// What is left of it.
    Remaining,
    /// When all of it is back.
    Reset,
    /// The seconds to wait.
    RetryAfter,
}

impl Header {
    const ALL: [Self; 4] = [Self::Limit, Self::Remaining, Self::Reset, Self::RetryAfter];

    /// The name, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Limit => "x-ratelimit-limit",
            Self::Remaining => "x-ratelimit-remaining",
            Self::Reset => "x-ratelimit-reset",
            Self::RetryAfter => "retry-after",
        }
    }
}

/// A response's rate limit headers with their values, from [`Verdict::headers`](crate::Verdict::headers).
#[derive(Clone, Debug)]
pub struct Figures {
    values: [u64; Header::ALL.len()],
    /// A bit for each header that is still to come.
    present: u8,
}

impl Figures {
    pub(super) const NONE: Self = Self { values: [0; Header::ALL.len()], present: 0 };

    #[inline]
    pub(super) fn set(&mut self, header: Header, value: u64) {
        self.values[header as usize] = value;
        self.present |= 1 << header as u8;
    }
}

impl Iterator for Figures {
    type Item = (Header, u64);

    #[inline]
    fn next(&mut self) -> Option<(Header, u64)> {
        let header = *Header::ALL.get(self.present.trailing_zeros() as usize)?;
        self.present &= self.present - 1;
        Some((header, self.values[header as usize]))
    }
}

/// The values of `RateLimit` and `RateLimit-Policy`.
///
/// Each is a list of one item of RFC 9651. A limit's name needs no escaping in its string.
#[cold]
pub(crate) fn ietf_fields<C>(
    draft: IetfDraft,
    limit: &Limit<C>,
    decision: &Decision,
) -> Box<[String; 2]> {
    const MAX_INTEGER: u64 = 999_999_999_999_999;
    let item = |numbers: [(&str, Option<u64>); 2]| {
        let given = numbers.into_iter().filter_map(|(key, number)| Some((key, number?)));
        let parameters = given.map(|(key, number)| format!(";{key}={}", number.min(MAX_INTEGER)));
        format!("\"{}\"{}", limit.name, String::from_iter(parameters))
    };
    let (available, window) = if draft == IetfDraft::Draft11 { ("r", "t") } else { ("a", "w") };
    let wait =
        if decision.is_allowed() { Some(decision.reset_after()) } else { decision.retry_after() };
    let is_rate = limit.kind != LimitKind::InFlight;
    // The period of an override or a plan is not known here.
    let quota = limit.quota.filter(|_| decision.limit() == limit.algorithm.limit());
    let policy =
        item([("q", Some(decision.limit())), ("w", quota.and_then(|it| it.window_seconds()))]);
    Box::new([
        item([
            (available, Some(decision.remaining())),
            (window, wait.filter(|_| is_rate).map(whole_seconds)),
        ]),
        policy + if is_rate { "" } else { r#";qu="concurrent-requests""# },
    ])
}

#[inline]
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add(u64::from(duration.subsec_nanos() != 0))
}
