"""The webhook: no pod without admission, and no better place than the one earned."""
