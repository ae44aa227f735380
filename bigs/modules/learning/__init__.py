"""The learners, and the stages that train and use their models."""
