"""The procedure store: event logs, biopsies and crash recovery."""
