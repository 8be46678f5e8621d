-- For a task that someone has open or has begun: when a pull first saw that, or last saw its draft change.
ALTER TABLE tasks ADD COLUMN held_at REAL;
ALTER TABLE tasks ADD COLUMN draft_saved_at TEXT;  -- the server's time
CREATE INDEX tasks_in_hand ON tasks (project) WHERE held_at IS NOT NULL;

-- A task of this pool about an image for which the ledger has no proposal yet, as after a backup was restored.
ALTER TABLE tasks ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tasks_unread ON tasks (project) WHERE unread;
-- Until now such a task was taken for someone else's. The next pull looks at these again.
DELETE FROM tasks WHERE image IS NULL;

-- Tasks that ask again were sent without the rejection that they are about. The next pull renews them.
UPDATE tasks SET version = -1 WHERE round > 0 AND answers = 0;

ALTER TABLE projects ADD COLUMN import_id INTEGER;  -- set while the server works on an import in the background
ALTER TABLE projects ADD COLUMN imported_at TEXT;  -- the server's time when it confirmed the last import

-- How many entries were final when the sample first gave a certificate. Each class is tested on from there.
ALTER TABLE samples ADD COLUMN certified_at INTEGER;

-- What reviewers said about an image is kept apart from what the pool does with it. Its state follows from the two.
ALTER TABLE members RENAME COLUMN state TO review;
ALTER TABLE members ADD COLUMN handling TEXT NOT NULL DEFAULT 'as reviewed';
UPDATE members SET handling = review, review = 'pending' WHERE review IN ('spare', 'certified');
UPDATE members SET handling = 'removed', review = 'pending' WHERE review = 'skipped' AND reason = 'removed';
ALTER TABLE members ADD COLUMN state TEXT GENERATED ALWAYS AS (
    CASE handling WHEN 'as reviewed' THEN review WHEN 'removed' THEN 'skipped' WHEN 'leak' THEN 'skipped' ELSE handling END
);

-- The sets, "real" or a pool's name, whose pictures came in under looser checks than today's.
CREATE TABLE unchecked_sets (name TEXT PRIMARY KEY);
INSERT INTO unchecked_sets SELECT name FROM pools UNION SELECT 'real' FROM real_images;

-- The hash of the stored file, for pictures that were converted or reshaped. The others' is their id.
CREATE TABLE checksums (image TEXT PRIMARY KEY NOT NULL, checksum TEXT NOT NULL) WITHOUT ROWID;
