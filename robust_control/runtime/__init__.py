"""Compilation, threads, memory and progress: no mathematics."""
