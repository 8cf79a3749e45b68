"""Results for people: tables, subtitles, videos and the report."""
