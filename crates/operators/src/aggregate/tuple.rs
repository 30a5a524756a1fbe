//! Several aggregates in one pass.

use std::fmt;
use std::marker::PhantomData;

use highwater_time::{BoxError, Timestamp};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Aggregate;
use super::named::{PLACES, repeated_name};

/// The accumulators of a tuple of aggregates. They may have been stored in another order.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Accumulators<T>(T);

struct Reordered<'a, T>(&'a [usize], PhantomData<T>);

macro_rules! tuple {
    ($($part:ident $index:tt)+) => {
        impl<T, $($part: Aggregate<T>),+> Aggregate<T> for ($($part,)+) {
            type Acc = Accumulators<($($part::Acc,)+)>;
            type Out = ($($part::Out,)+);

            const GROWS: bool = $($part::GROWS)||+;
            const REMOVES: bool = $($part::REMOVES)||+;

            fn problem(&self) -> Option<String> {
                None$(.or_else(|| self.$index.problem()))+.or_else(|| repeated_name(&self.describe()))
            }

            fn describe(&self) -> String {
                format!("({})", [$(self.$index.describe()),+].join(", "))
            }

            #[inline]
            fn create(&self) -> Self::Acc {
                Accumulators(($(self.$index.create(),)+))
            }

            #[inline]
            fn add(&self, acc: &mut Self::Acc, item: &T, ts: Timestamp) {
                $(self.$index.add(&mut acc.0.$index, item, ts);)+
            }

            #[inline]
            fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc) {
                $(self.$index.merge(&mut acc.0.$index, &other.0.$index);)+
            }

            fn remove<'a>(
                &self,
                total: &mut Self::Acc,
                oldest: &Self::Acc,
                rest: impl Iterator<Item = &'a Self::Acc> + Clone,
            ) {
                $(self.$index.remove(&mut total.0.$index, &oldest.0.$index, rest.clone().map(|it| &it.0.$index));)+
            }

            #[inline]
            fn finish(&self, acc: &Self::Acc) -> Result<Self::Out, BoxError> {
                Ok(($(self.$index.finish(&acc.0.$index)?,)+))
            }
        }

        impl<'de, $($part: Deserialize<'de>),+> Deserialize<'de> for Accumulators<($($part,)+)> {
            fn deserialize<From: Deserializer<'de>>(from: From) -> Result<Self, From::Error> {
                // Taken, so that a tuple inside this one is read as it is.
                let Some(places) = PLACES.take() else { return Deserialize::deserialize(from).map(Self) };
                let read = from.deserialize_tuple(places.len(), Reordered::<($($part,)+)>(&places, PhantomData));
                PLACES.set(Some(places));
                read.map(Self)
            }
        }

        impl<'de, $($part: Deserialize<'de>),+> Visitor<'de> for Reordered<'_, ($($part,)+)> {
            type Value = ($($part,)+);

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} accumulators", self.0.len())
            }

            fn visit_seq<S: SeqAccess<'de>>(self, mut stored: S) -> Result<Self::Value, S::Error> {
                let mut read = ($(None::<$part>,)+);
                for place in self.0 {
                    match place {
                        $($index => read.$index = stored.next_element()?,)+
                        _ => {}
                    }
                }
                Ok(($(read.$index.ok_or_else(|| S::Error::invalid_length($index, &self))?,)+))
            }
        }
    };
}

tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
