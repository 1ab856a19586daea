"""From results to tables, statistics, figures and the page. Nothing here trains."""
