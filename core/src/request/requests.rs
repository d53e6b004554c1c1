//! Collections of requests, which may each be of another type.

use super::{Request, Target};

/// A [`Request`], or a tuple, array, slice, `Vec`, `Option` or mutable reference of such.
pub trait Requests: Collection {}

impl<C: Collection> Requests for C {}

pub trait Collection {
    /// Whether all of their limiters have clocks.
    const HAVE_CLOCKS: bool;

    /// Shows `visitor` each request in turn. `position` counts them, and each `None` too.
    fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize);
}

/// A closure that takes a request of any type.
pub trait Visit {
    /// Whether it forgets what an earlier check of the request was admitted.
    const STARTS_A_CHECK: bool = false;

    fn request<'a, T: Target<'a>>(&mut self, position: usize, request: &mut Request<'a, T>);
}

impl<'a, T: Target<'a>> Collection for Request<'a, T> {
    const HAVE_CLOCKS: bool = <T::Time as crate::clock::Time>::CAN_LAG;

    #[inline(always)]
    fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
        visitor.request(*position, self);
        *position += 1;
    }
}

impl<C: Collection> Collection for Option<C> {
    const HAVE_CLOCKS: bool = C::HAVE_CLOCKS;

    #[inline(always)]
    fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
        match self {
            Some(requests) => requests.visit(visitor, position),
            None => *position += 1,
        }
    }
}

impl<C: Collection + ?Sized> Collection for &mut C {
    const HAVE_CLOCKS: bool = C::HAVE_CLOCKS;

    #[inline(always)]
    fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
        C::visit(self, visitor, position);
    }
}

macro_rules! sequences {
    ($($(#[$attribute:meta])* [$($generics:tt)*] $sequence:ty;)*) => {$(
        $(#[$attribute])*
        impl<C: Collection, $($generics)*> Collection for $sequence {
            const HAVE_CLOCKS: bool = C::HAVE_CLOCKS;

            #[inline(always)]
            fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
                for requests in self.iter_mut() {
                    requests.visit(visitor, position);
                }
            }
        }
    )*};
}

sequences! {
    [] [C];
    [const N: usize] [C; N];
    #[cfg(feature = "alloc")]
    [] alloc::vec::Vec<C>;
}

macro_rules! tuples {
    ($(($($field:tt $requests:ident),*))*) => {$(
        impl<$($requests: Collection),*> Collection for ($($requests,)*) {
            const HAVE_CLOCKS: bool = $($requests::HAVE_CLOCKS)&&*;

            #[inline(always)]
            fn visit<V: Visit>(&mut self, visitor: &mut V, position: &mut usize) {
                $(self.$field.visit(visitor, position);)*
            }
        }
    )*};
}

tuples! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
}
