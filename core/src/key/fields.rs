//! Makes a struct or an enum a key.

/// Makes your own struct or enum a [`Key`](crate::Key), from a list of its fields, which must be keys.
///
/// Leaving out a field or a variant is a compile error. Usage that is saved or shared knows a variant
/// by its name, and fields by their order in this list.
///
/// ```
/// use ratecore::{Gcra, Limiter, impl_key};
///
/// struct Account { tenant: String, id: u64 }
/// enum Caller<'a> { User(Account), Client { name: &'a str }, Anonymous }
///
/// impl_key!(struct Account { tenant, id });
/// impl_key!(enum Caller<'a> { User(account), Client { name }, Anonymous });
///
/// let limiter = Limiter::new(Gcra::new("1/h".parse()?, 1)?);
/// assert!(limiter.check(&Caller::Client { name: "shop" }).is_allowed());
/// assert!(limiter.check(&Caller::User(Account { tenant: "shop".into(), id: 7 })).is_allowed());
/// assert!(!limiter.check(&Caller::Client { name: "shop" }).is_allowed());
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[macro_export]
macro_rules! impl_key {
    (@fields $out:ident { $($field:ident),* $(,)? }) => { $($crate::Key::encode($field, $out);)* };
    (@fields $out:ident ( $($field:ident),* $(,)? )) => { $($crate::Key::encode($field, $out);)* };
    (@body struct $name:ident $key:ident $out:ident $fields:tt) => {{
        let $name $fields = $key;
        $crate::impl_key!(@fields $out $fields);
    }};
    (@body enum $name:ident $key:ident $out:ident {
        $($variant:ident $(($($unnamed:tt)*))? $({ $($named:tt)* })?),* $(,)?
    }) => {
        match $key {
            $($name::$variant $(($($unnamed)*))? $({ $($named)* })? => {
                $crate::Key::encode(::core::stringify!($variant), $out);
                $crate::impl_key!(@fields $out ($($($unnamed)*)? $($($named)*)?));
            })*
        }
    };
    (@for $type:ty, $owned:ty, $kind:ident $name:ident $fields:tt) => {
        impl $crate::Key for $type {
            type Owned = $owned;

            #[inline]
            fn encode(&self, out: &mut impl $crate::Encoder) {
                $crate::impl_key!(@body $kind $name self out $fields)
            }
        }
    };
    ($kind:ident $name:ident<$lifetime:lifetime> $fields:tt) => {
        $crate::impl_key!(@for $name<'_>, $name<'static>, $kind $name $fields);
    };
    ($kind:ident $name:ident $fields:tt) => {
        $crate::impl_key!(@for $name, $name, $kind $name $fields);
    };
}
