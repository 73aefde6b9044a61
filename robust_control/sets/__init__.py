"""Worst cases and distances on a finite support. Nothing here knows of states or actions."""
