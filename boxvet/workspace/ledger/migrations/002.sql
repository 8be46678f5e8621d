-- A teacher's boxes down to a low confidence, for images that it was not trained on.
CREATE TABLE candidates (
    teacher INTEGER NOT NULL REFERENCES teachers,
    image TEXT NOT NULL REFERENCES images,
    boxes TEXT NOT NULL,  -- JSON: rows of class, left, top, right, bottom, score
    PRIMARY KEY (teacher, image)
);

-- Which of a teacher's candidates a pool's proposals show.
CREATE TABLE cuts (
    pool TEXT NOT NULL REFERENCES pools ON DELETE CASCADE,
    teacher INTEGER NOT NULL REFERENCES teachers,
    cut TEXT NOT NULL,  -- JSON
    PRIMARY KEY (pool, teacher)
);

ALTER TABLE pools ADD COLUMN policy TEXT NOT NULL DEFAULT '{}';  -- JSON: the options that override [policy]
ALTER TABLE pools ADD COLUMN learned_from INTEGER NOT NULL DEFAULT 0;  -- reviews, when the queue was last ranked
ALTER TABLE pools ADD COLUMN ranking TEXT NOT NULL DEFAULT 'mean confidence';

ALTER TABLE members ADD COLUMN conf REAL;  -- the threshold, if the user set one

-- Round 0 is renewed in place while nobody has answered it. Round -1 is a check task.
ALTER TABLE requests ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN place REAL NOT NULL DEFAULT 0;  -- the lowest is served first
UPDATE requests SET place = coalesce((SELECT avg(json_extract(value, '$[5]')) FROM json_each(regions)), 0)
WHERE round = 0;

-- Kept because someone may have had the task open when it was renewed.
CREATE TABLE earlier_proposals (
    pool TEXT NOT NULL,
    image TEXT NOT NULL,
    version INTEGER NOT NULL,
    teacher INTEGER REFERENCES teachers,
    why TEXT NOT NULL,
    regions TEXT NOT NULL,
    PRIMARY KEY (pool, image, version),
    FOREIGN KEY (pool, image) REFERENCES members ON DELETE CASCADE
);

-- What the server was last told; NULL where that is not known.
ALTER TABLE tasks ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN place REAL;
ALTER TABLE tasks ADD COLUMN overlap INTEGER NOT NULL DEFAULT 1;
UPDATE tasks SET place = (
    SELECT requests.place FROM requests JOIN projects USING (pool)
    WHERE projects.id = tasks.project AND requests.image = tasks.image AND requests.round = tasks.round
);

CREATE TABLE checks (
    pool TEXT NOT NULL,
    image TEXT NOT NULL,
    beside TEXT NOT NULL,  -- the image whose place in the queue it shares
    fault TEXT NOT NULL,  -- JSON
    PRIMARY KEY (pool, image),
    FOREIGN KEY (pool, image) REFERENCES members ON DELETE CASCADE
);

-- The sample behind a pool's error bound.
CREATE TABLE samples (
    pool TEXT PRIMARY KEY REFERENCES pools ON DELETE CASCADE,
    number INTEGER NOT NULL,  -- each new sample gets a smaller share of the chance to err
    stake REAL NOT NULL,
    plans INTEGER NOT NULL DEFAULT 0,  -- seeds the draws, which are never used twice
    settled INTEGER NOT NULL DEFAULT 0,  -- this many entries are final
    used INTEGER NOT NULL DEFAULT 0,  -- whether an answer to one of its draws has been seen
    risky_until INTEGER NOT NULL DEFAULT 0,  -- where the list turns from mostly risky images to mostly draws
    expected_unseen INTEGER NOT NULL DEFAULT 0,  -- how many images are forecast to need no review
    standing TEXT  -- JSON: where the bound stood at the last pull; NULL while none is asked for
);

CREATE TABLE sample_entries (
    pool TEXT NOT NULL REFERENCES samples ON DELETE CASCADE,
    position INTEGER NOT NULL,
    image TEXT NOT NULL,  -- stays listed if it leaves the pool, as it could have been drawn
    drawn INTEGER NOT NULL,
    regions TEXT NOT NULL,  -- the proposal that the sample is about
    PRIMARY KEY (pool, position)
);

-- The rows of the results. Designs share a run where its inputs are the same.
CREATE TABLE cells (
    number INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES runs,
    design TEXT NOT NULL,
    init TEXT NOT NULL,
    generator TEXT NOT NULL,
    ratio REAL,  -- NULL with no real image
    strategy TEXT NOT NULL,
    real_share REAL,
    n_real INTEGER NOT NULL,
    n_synthetic INTEGER NOT NULL,
    stages TEXT NOT NULL,  -- JSON: for each, the pool, real and added counts, shuffle, and the hash of that mix
    n_certified INTEGER NOT NULL,
    max_error REAL
);
CREATE UNIQUE INDEX cells_by_run
ON cells (run, design, init, generator, coalesce(ratio, -1), strategy, coalesce(real_share, -1));
INSERT INTO cells
SELECT NULL, id, design, init, generator, ratio, '', NULL, n_real, n_synthetic,
    json_array(json_array(generator, n_real, max(ratio > 0, CAST(round(ratio * n_real, 6) + 0.5 AS INTEGER)), 0, mix)),
    0, NULL
FROM runs;
ALTER TABLE runs DROP COLUMN design;
ALTER TABLE runs DROP COLUMN init;
ALTER TABLE runs DROP COLUMN generator;
ALTER TABLE runs DROP COLUMN ratio;
ALTER TABLE runs DROP COLUMN n_real;
ALTER TABLE runs DROP COLUMN n_synthetic;
ALTER TABLE runs ADD COLUMN after TEXT NOT NULL DEFAULT '';  -- the hashes of the mixes that its start was trained on

-- The last dataset scores of each mix, by the hash that its runs have.
CREATE TABLE scores (mix TEXT PRIMARY KEY, scores TEXT NOT NULL);
