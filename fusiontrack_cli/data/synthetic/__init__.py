"""Generated, labelled scenes."""
