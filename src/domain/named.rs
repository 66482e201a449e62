//! Enums whose variants have names that people read and write.

/// Declares an enum with each variant's name beside it, and gives it `ALL` and `name`. Serde uses the same names.
macro_rules! named {
    ($(#[$about:meta])* pub enum $type:ident { $($(#[$note:meta])* $variant:ident = $name:tt,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$about])*
        pub enum $type { $($(#[$note])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}
pub(crate) use named;
