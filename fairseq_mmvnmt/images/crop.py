"""The part of a photograph that an extractor sees, and so the part that its patches cover."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Crop:
    share: float  # timm's `crop_pct`
    mode: str  # timm's `crop_mode`: center, squash or border

    @staticmethod
    def recorded(preprocessing: str) -> "Crop | None":
        """From timm's data configuration as JSON; None if that says nothing of use."""
        try:
            settings = json.loads(preprocessing)
            crop = Crop(float(settings["crop_pct"]), settings["crop_mode"])
        except (ValueError, TypeError, KeyError):
            return None
        return crop if 0.1 <= crop.share <= 2 else None

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Left, top, right and bottom, in pixels. It may reach beyond the photograph."""
        side = max(width, height) if self.mode == "border" else min(width, height)
        across, down = (width, height) if self.mode == "squash" else (side, side)
        left, top = (width - self.share * across) / 2, (height - self.share * down) / 2
        return left, top, width - left, height - top
