//! The names of policies and limits, which every verdict carries.

use std::collections::BTreeSet;
use std::fmt;

use parking_lot::Mutex;

/// Each distinct name is kept for as long as the process runs, so that copying one costs nothing.
/// Only a configuration brings new ones.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    let name = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
    names.insert(name);
    name
}

macro_rules! names {
    ($($(#[$doc:meta])* $type:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(&'static str);

        impl $type {
            pub(crate) fn new(name: &str) -> Self {
                Self(intern(name))
            }

            /// The name as the configuration has it.
            #[inline]
            pub fn as_str(&self) -> &'static str {
                self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.0)
            }
        }
    )*};
}

names! {
    /// The name of a policy that exists.
    PolicyName;
    /// The name of a limit: `policy` or `policy.limit`, with `/in-flight` after it for that setting.
    LimitName;
}
