"""The names in a workspace's folder."""

CONFIG_FILE = "boxvet.toml"
LEDGER_FILE = "ledger.sqlite"
UNFINISHED_LEDGER = ".ledger-unfinished.sqlite"
STORE_FOLDER = "image-store"
OWN_FOLDERS = (STORE_FOLDER, "pools", "mixes", "runs", "teachers", "studio", "first-look", "embeddings", "report")
SERVED_FOLDER = "studio/served"
MIX_PICTURE_FOLDERS = "mixes/*/images/*/"
LINKS_PARTED = ".links-parted"
"""Marks a workspace whose store has no hard links left from earlier releases."""
