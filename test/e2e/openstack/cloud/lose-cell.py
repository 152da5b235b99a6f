"""lose-cell.py DIR SERVER maps a server to a new cell whose database has no tables."""
import sqlite3
import sys
import uuid

directory, server = sys.argv[1:]
with sqlite3.connect(f"{directory}/db/nova_api.db", timeout=30) as db:
    cell = db.execute(
        "insert into cell_mappings (uuid, name, transport_url, database_connection, disabled) values (?, 'lost', 'fake://', ?, 1)",
        (str(uuid.uuid4()), f"sqlite:///{directory}/db/lost.db")).lastrowid
    db.execute("update instance_mappings set cell_id = ? where instance_uuid = ?", (cell, server))
