"""The tables. A change here needs a migration, and `FORMAT_VERSION` set to its revision."""

import sqlalchemy as sa

FORMAT_VERSION = "1"

metadata = sa.MetaData()

# In the same order on every database, whatever its locale.
_SORTED_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# Mutations that have taken effect, so that a repeated one does nothing.
requests = sa.Table("requests", metadata, sa.Column("id", sa.Text, primary_key=True))

projects = sa.Table(
    "projects",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("strategy", sa.Text, nullable=False),
    sa.Column("strategy_options", sa.JSON, nullable=False),
    # The learner, the augmentation and the networks' recipes.
    sa.Column("learning", sa.JSON, nullable=False),
    # Only of a cell project: its detector's recipe, its strategy and its classes' grades.
    sa.Column("cells", sa.JSON(none_as_null=True)),
    sa.Column("encoder", sa.JSON, nullable=False),
    sa.Column("patch_size_px", sa.Integer, nullable=False),
    sa.Column("mpp", sa.Double, nullable=False),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("quality_control", sa.Boolean, nullable=False),
    # Of each reader's blind reads.
    sa.Column("second_share", sa.Double, nullable=False, default=0.1),
    sa.Column("repeat_share", sa.Double, nullable=False, default=0),
    # The ids of the classes that have an order, lowest first.
    sa.Column("order", sa.JSON, nullable=False, default=[]),
    # Once cases are held out: "patient", or "slide" if an image may have none.
    sa.Column("cases_by", sa.Text, nullable=False, default=""),
    # Rises whenever the pool's patches, their cases, or where they are read from, change.
    sa.Column("pool_version", sa.Integer, nullable=False),
    # A model of an earlier pool than this may have learnt from cases that are held out.
    sa.Column("split_version", sa.Integer, nullable=False, default=0),
    sa.Column("created_at", sa.Double, nullable=False),
)

# A class's id is its position among the project's classes, which are never removed.
classes = sa.Table(
    "classes",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("colour", sa.Text, nullable=False),
)

images = sa.Table(
    "images",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("id", _SORTED_TEXT, primary_key=True),
    sa.Column("source", _SORTED_TEXT, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("modified_ns", sa.BigInteger, nullable=False),
    sa.Column("width", sa.Integer, nullable=False),
    sa.Column("height", sa.Integer, nullable=False),
    sa.Column("is_tile", sa.Boolean, nullable=False),
    sa.Column("mpp_x", sa.Double, nullable=False),
    sa.Column("mpp_y", sa.Double, nullable=False),
    sa.Column("bounds_x", sa.Integer, nullable=False),
    sa.Column("bounds_y", sa.Integer, nullable=False),
    sa.Column("bounds_width", sa.Integer, nullable=False),
    sa.Column("bounds_height", sa.Integer, nullable=False),
    sa.Column("dicom_json", sa.Text, nullable=False),
    # Empty if it is read in place.
    sa.Column("members", sa.Text, nullable=False),
    # "file", "user", "manifest", or "none" for a tile.
    sa.Column("mpp_origin", sa.Text, nullable=False),
    sa.Column("cut_id", sa.Text, nullable=False),
    sa.Column("patches", sa.Integer, nullable=False),
    sa.Column("complete", sa.Boolean, nullable=False),
    sa.Column("region_key", sa.Text, nullable=False),
    # The key of its row of the manifest; empty if it has none.
    sa.Column("row_key", sa.Text, nullable=False),
    # Its file now holds something else, so only its labelled patches are in the pool.
    sa.Column("retired", sa.Boolean, nullable=False),
    sa.Index("images_by_path", "project_id", "path"),
)

manifest_rows = sa.Table(
    "manifest_rows",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("key", _SORTED_TEXT, primary_key=True),
    sa.Column("slide", sa.Text, nullable=False),
    sa.Column("patient", sa.Text, nullable=False),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("mpp", sa.Double, nullable=False),
    sa.Column("columns", sa.JSON, nullable=False),
    sa.Column("region_key", sa.Text, nullable=False),
)

# By a patient's or an image's key. Any other case trains.
cases = sa.Table(
    "cases",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("split", sa.Text, nullable=False),
)

# Objects with held-out patches' rates of being drawn, and their turns.
draws = sa.Table(
    "draws",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
)

# Where a run of an image's embeddings lies. Projects and jobs that cut an image alike share its parts.
parts = sa.Table(
    "parts",
    metadata,
    sa.Column("image_id", sa.Text, primary_key=True),
    sa.Column("cut_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("shard_key", sa.Text, nullable=False),
    sa.Column("first_row", sa.Integer, nullable=False),
    # Little-endian int32 (patches, 4): x, y, width, height.
    sa.Column("rectangles", sa.LargeBinary, nullable=False),
    # uint8 (patches, 4): pen, blur, fold, glass.
    sa.Column("quality", sa.LargeBinary, nullable=False),
)

# Append-only.
label_events = sa.Table(
    "label_events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("image_id", sa.Text, nullable=False),
    sa.Column("x", sa.Integer, nullable=False),
    sa.Column("y", sa.Integer, nullable=False),
    sa.Column("width", sa.Integer, nullable=False),
    sa.Column("height", sa.Integer, nullable=False),
    sa.Column("annotator", sa.Text, nullable=False),
    # "class", "ARTIFACT", "UNSURE" or "undo".
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("class_id", sa.Integer),
    # For "undo", the event that it takes back.
    sa.Column("undoes", sa.Integer),
    # "training", "validation", "test", "second", "repeat" or "adjudication".
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("suggestion_shown", sa.Boolean, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("label_events_by_image", "project_id", "image_id"),
)

# A field's highest version stands. Only an annotator's own draft is ever replaced.
fields = sa.Table(
    "fields",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("id", _SORTED_TEXT, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("image_id", sa.Text, nullable=False, index=True),
    # "proposed", "draft", "complete" or "skipped".
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("annotator", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("is_imported", sa.Boolean, nullable=False),
    # The version that its corrections were last counted from, or 0.
    sa.Column("baseline", sa.Integer, nullable=False),
    # Added, deleted, reclassified and redrawn, since it was first offered.
    sa.Column("corrections", sa.JSON, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
    # By class.
    sa.Column("counts", sa.JSON, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    # Safetensors: the arrays of `Nuclei`, and their "ids". It is last, so that SQLite can skip it.
    sa.Column("nuclei", sa.LargeBinary, nullable=False),
)

cell_models = sa.Table(
    "cell_models",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("weights_key", sa.Text, nullable=False, unique=True),
    sa.Column("detector", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

# An import's events have its id as their request's.
imports = sa.Table(
    "imports",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("labels", sa.Integer, nullable=False),
    sa.Column("undone", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

grants = sa.Table(
    "grants",
    metadata,
    # A token's hash, or a digest of a group and its project.
    sa.Column("key", sa.Text, primary_key=True),
    # Empty for all projects.
    sa.Column("project_id", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("is_group", sa.Boolean, nullable=False),
    sa.Column("expires_at", sa.Double),
)

# Append-only, and kept when a project is deleted.
audit_events = sa.Table(
    "audit_events",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("who", sa.Text, nullable=False),
    # The project's id and name, if the call was about one.
    sa.Column("scope_id", sa.Text, nullable=False, index=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("allowed", sa.Boolean, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
)

# It does not say whose.
erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project_ids", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),
    sa.Column("is_swept", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

# The hospital service's inbox and outbox, as ledger.proto describes them.
ledger = sa.Table(
    "ledger",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, nullable=False, unique=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("topic", sa.Text, nullable=False),
    sa.Column("patient", sa.Text, nullable=False),
    sa.Column("path_part", sa.Text, nullable=False),
    sa.Column("body_json", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Index("ledger_by_state", "project_id", "kind", "state"),
    sa.Index("ledger_by_topic", "project_id", "kind", "topic"),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("patch_id", sa.Text, primary_key=True),
    sa.Column("batch_id", sa.Text, nullable=False),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("annotator", sa.Text, nullable=False),
    sa.Column("client_id", sa.Text, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("last_event", sa.Integer, nullable=False),
    sa.Column("pool_version", sa.Integer, nullable=False),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("space_key", sa.Text, nullable=False),
    sa.Column("classifier_id", sa.Text),
    sa.Column("autoencoder_id", sa.Text),
    sa.Column("class_counts", sa.JSON, nullable=False),
    sa.Column("has_rejector", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.UniqueConstraint("project_id", "number"),
)

frozen_models = sa.Table(
    "frozen_models",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("folder_id", sa.Text, nullable=False, unique=True),
    sa.Column("predictor", sa.JSON, nullable=False),
    sa.Column("card", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

# The latest of each frozen model on each held-out set.
evaluations = sa.Table(
    "evaluations",
    metadata,
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("split", sa.Text, primary_key=True),
    sa.Column("record", sa.JSON, nullable=False),
)

networks = sa.Table(
    "networks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("recipe", sa.JSON, nullable=False),
    sa.Column("course", sa.JSON, nullable=False),
    sa.Column("example_keys", sa.JSON, nullable=False),
    sa.Column("start_key", sa.Text, nullable=False),
    sa.Column("step", sa.BigInteger, nullable=False),
    sa.Column("result_key", sa.Text, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("project_id", sa.Text, sa.ForeignKey("projects.id")),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("sources", sa.JSON, nullable=False),
    sa.Column("cut", sa.JSON, nullable=False),
    # What a `predict` job has pinned.
    sa.Column("model_id", sa.Text),
    sa.Column("predictor", sa.JSON),
    # And a `detect` job.
    sa.Column("detector", sa.JSON),
    # What a `train` job trains, or "erased"; and how far any job's training has come.
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("trained_share", sa.Double, nullable=False, default=0),
    sa.Column("listed", sa.Boolean, nullable=False, default=False),
    sa.Column("files", sa.Integer, nullable=False, default=0),
    sa.Column("files_done", sa.Integer, nullable=False, default=0),
    sa.Column("files_failed", sa.Integer, nullable=False, default=0),
    sa.Column("patches", sa.BigInteger, nullable=False, default=0),
    # Of the slide in hand.
    sa.Column("partial_share", sa.Double, nullable=False, default=0),
    sa.Column("partial_patches", sa.Integer, nullable=False, default=0),
    sa.Column("patches_scored", sa.BigInteger, nullable=False, default=0),
    sa.Column("result_keys", sa.JSON, nullable=False, default=[]),
    sa.Column("error", sa.Text, nullable=False, default=""),
    sa.Column("warning", sa.Text, nullable=False, default=""),
    sa.Column("created_at", sa.Double, nullable=False),
)

job_inputs = sa.Table(
    "job_inputs",
    metadata,
    sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    # Empty where there was no file to read.
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("given_mpp", sa.Double, nullable=False),
    sa.Column("overrides_mpp", sa.Boolean, nullable=False),
    sa.Column("mpp_origin", sa.Text, nullable=False),
    sa.Column("region_key", sa.Text, nullable=False),
    sa.Column("row_key", sa.Text, nullable=False),
    sa.Column("members", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("patches", sa.Integer, nullable=False),
    # Once the file has been read. The two ids repeat the JSON's, to join on.
    sa.Column("image", sa.JSON),
    sa.Column("image_id", sa.Text),
    sa.Column("cut_id", sa.Text),
    sa.Index("job_inputs_by_image", "job_id", "image_id"),
    sa.Index("job_inputs_by_path", "job_id", "path"),
)
