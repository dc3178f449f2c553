"""The Qt widgets of the live dashboard."""
