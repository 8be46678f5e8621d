"""`boxvet score`: how sets of generated images compare with the real ones."""
