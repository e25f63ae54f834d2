"""Tracklets, their management, and the Tracker."""
