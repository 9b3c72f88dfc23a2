"""The pclenav command."""
