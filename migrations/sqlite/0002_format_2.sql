-- Format 2. The conventions are those of format 1.

-- The console's forms that have created an account, so that one sent again is known as a repeat.
CREATE TABLE submissions (id TEXT PRIMARY KEY);
