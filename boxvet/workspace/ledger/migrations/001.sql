CREATE TABLE workspace (id TEXT NOT NULL, dataset TEXT NOT NULL, format TEXT NOT NULL);

CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);

-- What became of each class of the real dataset (NULL: dropped), for detectors and pools that use the old names.
CREATE TABLE class_aliases (name TEXT PRIMARY KEY, class INTEGER REFERENCES classes);

CREATE TABLE images (
    id TEXT PRIMARY KEY NOT NULL,  -- hash of the file as it was given
    suffix TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    pixels TEXT NOT NULL UNIQUE,  -- hash of the upright RGB picture
    thumbnail BLOB NOT NULL  -- 8 x 8 RGB
);

CREATE TABLE real_images (
    image TEXT PRIMARY KEY REFERENCES images,
    split TEXT NOT NULL,
    source TEXT NOT NULL,
    labels TEXT NOT NULL,  -- YOLO rows
    crowds TEXT NOT NULL,  -- likewise: regions that are not taught, and are ignored in scoring
    original_thumbnail BLOB  -- from before it was resized or cropped, if it was
);

-- Everything that was repaired or left out. `scope` is "real" or a pool's name.
CREATE TABLE findings (
    scope TEXT NOT NULL,
    what TEXT NOT NULL,
    source TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (scope, source, what)
) WITHOUT ROWID;

-- The last row is the current teacher.
CREATE TABLE teachers (
    id INTEGER PRIMARY KEY,
    weights TEXT NOT NULL,  -- relative to the workspace
    origin TEXT NOT NULL,
    imgsz INTEGER NOT NULL,
    class_map TEXT NOT NULL,  -- JSON: our class for each of the checkpoint's, or -1
    val_map REAL,
    val_map50 REAL
);

CREATE TABLE pools (
    name TEXT PRIMARY KEY,
    generator TEXT  -- JSON: the settings of `generate`
);

-- `state` and the columns after it follow from requests and review_events.
CREATE TABLE members (
    pool TEXT NOT NULL REFERENCES pools,
    image TEXT NOT NULL REFERENCES images,
    source TEXT NOT NULL,
    teacher INTEGER REFERENCES teachers,  -- NULL unless a teacher proposed its boxes
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT NOT NULL DEFAULT '',
    labels TEXT,  -- YOLO rows: provided, or of the answer that counts
    answer INTEGER REFERENCES review_events,
    PRIMARY KEY (pool, image)
) WITHOUT ROWID;

-- Each time an image is put to annotators. Round 0 shows the teacher's proposal.
CREATE TABLE requests (
    pool TEXT NOT NULL,
    image TEXT NOT NULL,
    round INTEGER NOT NULL,
    cause TEXT NOT NULL,
    why TEXT NOT NULL,
    regions TEXT NOT NULL,  -- JSON: the boxes shown, by region id
    after_event INTEGER NOT NULL,  -- later review events respond to this request
    PRIMARY KEY (pool, image, round),
    FOREIGN KEY (pool, image) REFERENCES members
) WITHOUT ROWID;

-- One row for each version of an answer. The verdict "withdrawn" marks its deletion, and "restored" undoes that.
CREATE TABLE review_events (
    id INTEGER PRIMARY KEY,
    pool TEXT NOT NULL,
    image TEXT NOT NULL,
    round INTEGER NOT NULL,
    task TEXT NOT NULL,  -- id and creation time, which tell tasks of different servers apart
    task_version TEXT NOT NULL,
    answer TEXT NOT NULL,  -- likewise
    answered_at TEXT NOT NULL,
    annotator TEXT NOT NULL,
    seconds REAL,
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    regions TEXT,  -- JSON, as in requests
    edits TEXT NOT NULL,  -- JSON: [action, region id, class] against the teacher's proposal
    payload TEXT NOT NULL,  -- JSON: the annotation as Label Studio gave it
    FOREIGN KEY (pool, image, round) REFERENCES requests
);
CREATE INDEX review_events_by_image ON review_events (pool, image);

CREATE TRIGGER review_events_are_never_changed BEFORE UPDATE ON review_events
BEGIN SELECT RAISE(ABORT, 'review events are append-only'); END;
CREATE TRIGGER review_events_are_never_deleted BEFORE DELETE ON review_events
BEGIN SELECT RAISE(ABORT, 'review events are append-only'); END;

-- What we last knew of each pool's project. Losing these two tables loses no answer.
CREATE TABLE projects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pool TEXT NOT NULL REFERENCES pools,
    server TEXT NOT NULL,  -- a URL, or "embedded"
    project_id INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    used_at REAL NOT NULL,
    listed_at TEXT,  -- the server's time when the last complete pull began
    import_sent_at REAL  -- set while an import is unconfirmed
);

CREATE TABLE tasks (
    project INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    task_id INTEGER NOT NULL,
    image TEXT,  -- NULL for a task that someone else added
    round INTEGER,
    updated_at TEXT,
    answers INTEGER NOT NULL DEFAULT 0,
    skips INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (project, task_id)
) WITHOUT ROWID;
CREATE INDEX tasks_by_request ON tasks (project, image, round);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,  -- hash of everything that the run depends on
    design TEXT NOT NULL,
    init TEXT NOT NULL,
    generator TEXT NOT NULL,
    ratio REAL NOT NULL,
    seed INTEGER NOT NULL,
    mix TEXT NOT NULL,  -- hash of the training images and labels
    n_real INTEGER NOT NULL,
    n_synthetic INTEGER NOT NULL,
    recipe TEXT NOT NULL,  -- JSON
    scores TEXT NOT NULL,  -- JSON
    conditions TEXT NOT NULL,  -- JSON
    finished_at TEXT NOT NULL
);
