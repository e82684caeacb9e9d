"""The endings of files that hold frames."""

from pathlib import Path

MOVIES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".ogv", ".mts", ".m2ts", ".3gp", ".mxf", ".y4m", ".h264", ".mjpeg"),
)
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")


def is_movie(path: Path) -> bool:
    return path.suffix.lower() in MOVIES


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def is_footage(path: Path) -> bool:
    return is_movie(path) or is_picture(path)
