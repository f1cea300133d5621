"""Each family of metric on one sample: value, influence and closed-form variance. None knows the design."""
