//! What is known of Stripe's payments and subscriptions, and the overage that it has still to invoice.

mod checkouts;
mod customers;
mod erasure;
mod overage;
mod problems;
mod purchases;
mod subscriptions;

pub use self::checkouts::Checkout;
pub use self::customers::FirstCustomer;
pub use self::overage::Overage;
pub use self::problems::Problem;
pub use self::purchases::{Purchase, Reversal};
pub use self::subscriptions::Subscription;
