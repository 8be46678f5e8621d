-- `teachers` now lists every proposer of boxes, and each `teacher` column refers to any of them.
-- Only those of the kind 'teacher' have `weights`, and the last of these is the current teacher.
ALTER TABLE teachers ADD COLUMN kind TEXT NOT NULL DEFAULT 'teacher';
ALTER TABLE teachers ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';  -- JSON: depends on the kind
-- Which reviews a refitted teacher learnt from was not noted, so it may be any so far.
UPDATE teachers
SET settings = json_object('taught', json((SELECT json_group_array(DISTINCT image) FROM review_events)))
WHERE origin LIKE 'refitted %';

-- For a fusion's candidates. JSON: for each box, the proposers that had a box there.
ALTER TABLE candidates ADD COLUMN origins TEXT;
ALTER TABLE candidates ADD COLUMN disagreement REAL NOT NULL DEFAULT 0;

ALTER TABLE pools ADD COLUMN lineup TEXT NOT NULL DEFAULT '{}';  -- JSON: what its boxes are made from
ALTER TABLE pools ADD COLUMN needs_plan INTEGER NOT NULL DEFAULT 0;  -- proposals changed since the queue was planned

CREATE TABLE prompts (
    pool TEXT NOT NULL,
    image TEXT NOT NULL,
    prompt TEXT NOT NULL,
    PRIMARY KEY (pool, image),
    FOREIGN KEY (pool, image) REFERENCES members ON DELETE CASCADE
);

-- Each time that an improvement to a pool's boxes was put to the test.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    pool TEXT NOT NULL REFERENCES pools ON DELETE CASCADE,
    improvement TEXT NOT NULL,
    teacher INTEGER REFERENCES teachers,  -- the current one at that time
    reviews INTEGER NOT NULL,  -- how many the pool had
    judged INTEGER NOT NULL,  -- the held-out images that decided
    gain REAL NOT NULL,  -- the share of their correcting seconds that it saved
    adopted INTEGER NOT NULL,
    machine_seconds REAL NOT NULL,
    failure TEXT NOT NULL  -- why it could not be tried, if so
);
