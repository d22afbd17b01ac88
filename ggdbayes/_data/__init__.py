"""Users' data: checking it, reading its cells, encoding it and splitting its rows."""
