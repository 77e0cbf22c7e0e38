"""Rules for AArch64's NEON instructions."""
