"""What annotators were asked and what they answered, in boxvet's own types, and what follows from that."""
