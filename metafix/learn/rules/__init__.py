"""Search rules as data: mining them from patches, applying them, and keeping their record."""
