//! What the page on deployment tells an operator to do, with the real programs.

mod backup;
mod nginx;
mod pgbouncer;
