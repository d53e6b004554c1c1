//! Keys from text: client addresses behind proxies, and `tenant:caller` partitions.
//!
//! Nothing here needs std or allocates.

mod address;
mod client;
mod forwarded;
mod partition;

pub use ipnet::IpNet;

pub use self::address::{AddressError, Ipv6Prefix, PrefixTooLong, address};
pub use self::client::{ClientIp, ProxyHeader};
pub use self::partition::{Part, PartitionKey, PartitionKeyError};
