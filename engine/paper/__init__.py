"""The published method: its estimators, policies, feature warp and cloning.

Only the `paper-*` presets and `afss train --method clone` use it. The default path does not.
"""
