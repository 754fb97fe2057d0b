"""Data that several methods share: downloads, words and sentences, and records with PII."""
