"""Mosaics of pCLE frames: live placement, global alignment and blending."""
