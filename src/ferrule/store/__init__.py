"""The database, its migrations, and the key that protects stored secrets."""
