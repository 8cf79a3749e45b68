"""Where messages go. A slow or absent receiver never holds up detection."""
