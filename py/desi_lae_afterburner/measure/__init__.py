"""Line fits and the quantities derived from them."""
