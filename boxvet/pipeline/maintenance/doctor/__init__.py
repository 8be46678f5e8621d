"""`boxvet doctor`: checks that change nothing and download nothing, each with its remedy."""
