"""From a file or an object in memory to sheets. One module reads each format."""
