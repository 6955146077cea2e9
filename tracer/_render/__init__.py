"""From origins to text: whose each file is, which frames are shown, their source, and the note."""
