"""Models as users name them: frozen ones, their predictions summed by slide, their cards and their files."""
