"""From the cells of a table, in whatever format, to a sheet: what each column holds, and what it is for."""
