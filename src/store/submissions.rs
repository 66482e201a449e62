//! Remembers the console's forms that have created an account or rotated a token, so that a repeat is known as one.

use super::Result;
use super::registry::Edit;

impl Edit {
    /// Records the form with this change. Returns false if an earlier change has recorded it.
    pub async fn record_submission(&mut self, id: &str) -> Result<bool> {
        Ok(self.db.run("INSERT INTO submissions (id) VALUES ($1) ON CONFLICT DO NOTHING", &[id.into()]).await? == 1)
    }
}
