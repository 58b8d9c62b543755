"""One confined bash, and edits to the files in its folders."""
