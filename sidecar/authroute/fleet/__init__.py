"""Sharing what is learned between pods, through Redis or Valkey."""
