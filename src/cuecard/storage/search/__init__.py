"""What is stored so that texts can be found: memories with their index, and the vectors of articles."""
