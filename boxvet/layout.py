"""The names in a workspace's folder."""

CONFIG_FILE = "boxvet.toml"
LEDGER_FILE = "ledger.sqlite"
UNFINISHED_LEDGER = ".ledger-unfinished.sqlite"
STORE_FOLDER = "image-store"
OWN_FOLDERS = (STORE_FOLDER, "pools", "mixes", "runs", "teachers", "studio", "first-look", "embeddings", "report")
