"""Control charts on the channels and on the latents' noise, and the events that they raise."""
