"""The Label Studio server that boxvet installs and runs itself."""
